"""Decides PlaJA's benchmark sets in ../shared/field/plaja, and finds the sensors that break them.

    python -m bench.plaja decide [--count] [SET…]
    python -m bench.plaja sensors SET…

Each run has a process of its own, so that the peak of memory is its own. The figures are merged
into bench/data/plaja.json, and checked against values.json beside the sets. As in the published
runs, a goal ends a run.
"""

import argparse
import json
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import feint
from bench import tables
from bench.cases import SHARED
from feint.channels.adversary import Adversary
from feint.engine import safety_search as safety
from feint.engine.box_proof import prove_on_boxes
from feint.engine.call import Call
from feint.engine.problem import Problem
from feint.engine.run import explorer_for

SETS = SHARED / "field" / "plaja"
NEAR_TIES = 0.005


def load(name):
    folder = SETS / name
    policy = feint.Policy(folder / f"{name}.jani2nnet", on_disabled="mask")
    model = feint.Model(folder / f"{name}.jani")
    (query,) = model.queries(folder / "compact-property.jani", goal_ends_run=True)
    return model, policy, query


def decide(name, options):
    """From the files to the verdict."""
    clock, cpu = time.perf_counter(), time.process_time()
    result = feint.check(*load(name), **options)
    run = result.counterexample
    return {
        "safe": result.robust,
        "states": result.clean.states,
        "on_boxes": any("proved on boxes" in note for note in result.notes),
        "steps": run and len(run.steps) - 1,
        "starts": result.starts and result.starts.total,
        "unsafe_starts": result.starts and result.starts.violating,
        "seconds": round(time.perf_counter() - clock, 1),
        "cpu_seconds": round(time.process_time() - cpu, 1),
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def sensors(name, options):
    """For each input: whether ε = 1 on it alone breaks the policy; None if a limit came first.

    `feint.verify` would repeat the clean search for each, so this runs only the attacked one.
    """
    model, policy, query = load(name)
    breaks = {}
    if options["max_states"]:  # Otherwise the limit might come before the first random walk.
        safety.SMALL = 0
    for feature in policy.match(model).features:
        call = Call(model, options)
        agent = call.agent(policy, query.program, 1)
        channel = Adversary(agent, feint.Threat([feature], 1))
        explorer = explorer_for(Problem(query.program, channel, agent, query), call)
        found = prove_on_boxes(explorer, query) or safety.search(explorer, query)
        breaks[feature] = found.is_violated if found.is_violated or found.is_complete else None
        print(f"  {feature}: {breaks[feature]} after {found.states:,} states", flush=True)
    return breaks


def compare(name, row):
    known = {each["name"]: each for each in json.loads((SETS / "values.json").read_text())}
    expected = known.get(name, {})
    assert row["safe"] in (None, expected.get("safe", row["safe"])), name
    counted = ["starts", "unsafe_starts"] if row["starts"] else []
    if (row["starts"] or row["safe"]) and not row["on_boxes"]:
        counted.append("states")
    for key in expected.keys() & counted:
        assert abs(row[key] - expected[key]) <= NEAR_TIES * expected[key], (name, key)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=["decide", "sensors"])
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--count", action="store_true", help="count the violating starts")
    parser.add_argument("--timeout", type=float, default=600, help="for each run, in seconds")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--max-states", type=int)
    given = parser.parse_intermixed_args()
    options = {key: getattr(given, key) for key in ("timeout", "threads", "max_states")}
    job = sensors if given.job == "sensors" else decide
    for name in given.sets or sorted(folder.name for folder in SETS.iterdir() if folder.is_dir()):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            row = pool.submit(job, name, options | {"count_starts": given.count}).result()
        print(name, json.dumps(row), flush=True)
        if job is decide:
            compare(name, row)
        jobs = tables.load("plaja").get(name, {}) | {"count" if given.count else given.job: row}
        tables.save("plaja", {name: jobs})


if __name__ == "__main__":
    main()
