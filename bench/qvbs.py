"""Check every row of the QVBS reference values, from JANI and from the PRISM original.

    python -m bench.qvbs ../shared/field/qvbs [--max-states N] [--match TEXT]

Prints a line for each row and language, and the CPU time of the rows that both languages have.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import feint

TOLERANCE = 3e-6


def rows(folder):
    return json.loads((Path(folder) / "values.json").read_text(encoding="utf-8"))


def answer(folder, row, language, **options):
    """The value or truth of the row's property."""
    model = feint.Model(Path(folder, row[language]), row.get("constants") or None)
    if language == "jani":
        (query,) = model.queries(row["property"])
    else:
        (query,) = model.queries(Path(folder, row["props"]), only=[row["property"]])
    result = feint.check(model, None, query, **options)
    if isinstance(row["value"], bool):
        return result.robust
    return result.clean.min if result.clean.max is None else result.clean.max


def agrees(found, wanted):
    if found is None or isinstance(wanted, bool):
        return found is wanted
    return found == float(wanted) or abs(found - float(wanted)) <= TOLERANCE * max(1, abs(found))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--min-states", type=int, default=0)
    parser.add_argument("--max-states", type=int, default=10**12)
    parser.add_argument("--match", default="")
    parser.add_argument("--language", choices=["jani", "prism"])
    parser.add_argument("--timeout", type=float)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    options = {"timeout": arguments.timeout, "threads": arguments.threads}
    failures, checks, seconds = 0, 0, {"jani": 0.0, "prism": 0.0}
    for row in sorted(rows(arguments.folder), key=lambda row: row.get("states") or 0):
        title = f"{row['jani']} {row.get('constants') or '-'} {row['property']}"
        states = row.get("states") or 0
        if not (
            arguments.min_states <= states <= arguments.max_states and arguments.match in title
        ):
            continue
        for language in filter(row.get, [arguments.language] if arguments.language else seconds):
            start = time.process_time()
            try:
                found = answer(arguments.folder, row, language, **options)
                verdict = "ok" if agrees(found, row["value"]) else f"WRONG {found} {row['value']}"
            except feint.FeintError as error:
                verdict = f"REFUSED {error}"
            spent = time.process_time() - start
            seconds[language] += spent * bool(row.get("prism"))
            failures, checks = failures + (verdict != "ok"), checks + 1
            print(f"{title} {language} {states} states {spent:.2f} s {verdict}", flush=True)
    print(f"{checks - failures} of {checks} agree. CPU seconds:", seconds)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
