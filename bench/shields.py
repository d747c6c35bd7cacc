"""Shields for the paper's models and for the bundled examples.

python -m bench.shields ../shared [NAME…]
"""

import json
import sys
import time
from pathlib import Path

import feint
from feint.examples import EXAMPLES

# A case, the way that the attacker pushes, and the features if they are not the case's own.
CASES = [
    *(("jobs", "min", each) for each in ("fuel:2", "passenger_loc_y:2", "x:1", "jobs_done:1")),
    ("bankruptcy_soon", "max", None),
    ("blackout", "max", None),
    ("collision", "max", None),
]


def problems(shared):
    cases = {
        case["name"]: case for case in json.loads((shared / "cases.json").read_text())["attacks"]
    }
    for name, way, features in CASES:
        case = cases[name]
        query = case["property"].replace("P=?", f"P{way}=?")
        threat = feint.Threat(features or case["features"], case["epsilon"])
        yield (
            name,
            shared / case["model"],
            case["constants"],
            shared / case["policy"],
            query,
            threat,
        )
    for each in map(EXAMPLES.get, ("smart_grid", "collision")):
        threat = feint.Threat(each.features, each.epsilon)
        yield f"bundled-{each.name}", each.model, each.constants, each.policy, each.query, threat


def main(shared, *names):
    for name, path, constants, policy_path, query, threat in problems(Path(shared)):
        if names and name not in names:
            continue
        start = time.process_time()
        model, policy = feint.Model(path, constants or None), feint.Policy(policy_path, threads=1)
        found = feint.shield(model, policy, query, threat, threads=1).to_json()
        print(json.dumps({"name": name, **found, "cpu_seconds": time.process_time() - start}))


if __name__ == "__main__":
    main(*sys.argv[1:])
