"""The tables of performance.md and of the README, from data/speed.json."""

from bench.tables import load, markdown
from bench.tables.cells import seconds

_OWN = ("patrol", "relay", "backoff", "warehouse", "freeway", "taxi")
"""The models that are not from ../shared, by how their names begin."""


def named(case):
    return f"`{case.split('.')[0]}`" + ("" if case.startswith(_OWN) else " †")


def headline():
    def ratios(values):
        return f"{min(values):.0f} to {max(values):.0f} times as fast"

    largest, plaja = _runs("growth")["280"], load("plaja").values()
    rows = [
        [
            "the clean and the worst case",
            "Storm's builder with a Python callback",
            ratios([run["ratio"] for run in _runs("against_the_callback").values()]),
        ],
        [
            "building a model without a policy",
            "Storm's builder",
            ratios([run["ratio"] for run in _runs("against_storms_builder").values()]),
        ],
        [
            "from the files to a sound value",
            "Storm's builder and sound solver",
            ratios([run["ratio"] for run in _five().values()]),
        ],
        [
            f"verifying {largest['states'] / 1e6:.0f} million states under attack",
            "",
            f"{seconds(largest['total'])} s and {largest['peak_gib']:.0f} GiB",
        ],
        [
            f"deciding {len(plaja)} safety benchmarks of PlaJA",
            "",
            f"at most {seconds(max(jobs['decide']['seconds'] for jobs in plaja))} s each",
        ],
    ]
    return markdown(["job", "peer, with Storm on one thread", "feint, on two threads"], rows)


def callback():
    shares = {case: f"{run['share']:.0%}" for case, run in _runs("share_of_the_peak_rate").items()}
    rows = [
        [named(case), run["features"], *_race(run), shares.get(case, "")]
        for case, run in _runs("against_the_callback").items()
    ]
    header = ["case", "features", "feint", "callback", "ratio", "share of the network's peak rate"]
    return markdown(header, rows)


def builder():
    threads = _runs("two_threads_against_one")
    rows = [
        [named(case), f"{run['states']:,}", *_race(run), f"{threads[case]['ratio']:.2f}"]
        for case, run in _runs("against_storms_builder").items()
    ]
    header = ["model", "states", "feint", "Storm", "ratio", "gain of a second thread"]
    return markdown(header, rows)


def one_model():
    run = _run("against_code_for_one_model")
    rows = [
        [work, f"{seconds(run[key])} s", f"{seconds(run['ours'])} s", f"{run[f'times_{key}']:.2f}"]
        for key, work in [
            ("merged", "sorts and merges its rows, as feint does"),
            ("raw", "leaves its rows as they are made"),
        ]
    ]
    return markdown(["the program", "its time", "feint", "feint's over its"], rows)


def sound_values():
    five, whole = _five(), _run("five_large_models")
    rows = [
        [named(case), f"{run['states']:,}", *_race(run), f"{run['peer_cpu'] / run['cpu']:.1f}"]
        for case, run in five.items()
    ]
    rows.append(
        ["geometric mean", "", "", "", f"{whole['ratio']:.1f}", f"{whole['cpu_ratio']:.1f}"]
    )
    return markdown(["model", "states", "feint", "Storm", "ratio", "in CPU time"], rows)


def against_scipy():
    names = {
        "two_features": "the grid †, with both coordinates attacked",
        "regions": "regions joined by rare moves †",
        "steps": "the grid's expected steps †, with both attacked",
    }
    rows = [
        [names.get(case, "a grid †"), f"{run['states']:,}"]
        + [f"{seconds(run[key])} s" if key in run else "" for key in ("cpu", "peer_cpu")]
        for case, run in (_runs("against_scipy") | _runs("without_a_peer")).items()
    ]
    return markdown(["model", "states", "feint, proved", "SciPy"], rows)


def attacked():
    families = {
        "racetrack": "Racetrack †, four networks",
        "lake": "lakes, two sizes and both directions",
        "grid": "the grid †, both directions",
    }
    groups = {}
    for case, run in _runs("against_storm").items():
        family = families.get(case.split("_")[0], "the five of Gross et al. †")
        groups.setdefault(family, []).append(run)
    rows = []
    for family, runs in groups.items():
        states = sorted({run["states"] for run in runs})
        least, most = (pick(runs, key=lambda run: run["ratio"]) for pick in (min, max))
        ratios = [f"{'over ' * run['peer_was_stopped']}{run['ratio']:.1f}" for run in (least, most)]
        sizes = " to ".join(f"{count:,}" for count in sorted({states[0], states[-1]}))
        rows.append([family, sizes, " to ".join(ratios)])
    return markdown(["models", "states", "Storm's time over feint's"], rows)


def cores():
    warehouse = _run("a_second_thread_against_a_second_process")
    gains = {"warehouse": (warehouse["gain"], warehouse["ceiling"])}
    for case, run in _runs("two_threads_against_one").items():
        if "ceiling" in run:
            gains[case.split("-")[0]] = run["ratio"], run["ceiling"]
    rows = [
        [
            named(case),
            *(f"{gain:.2f}" for gain in gains[case]),
            f"{run['serial']:.1%}",
            *(f"{gain:.1f}" for gain in run["gains"].values()),
        ]
        for case, run in load("serial_share").items()
    ]
    header = ["run", "gain of a second thread", "of a second process", "serial share"]
    return markdown([*header, "predicted gain on 16 cores", "on 64"], rows)


def scale():
    rows = [
        [
            weights,
            f"{run['states']:,}",
            *(f"{seconds(time)} s" for time in (run["total"], run["explore"] + run["policy"])),
            f"{seconds(run['solve'])} s",
            f"{run['peak_gib']:.2f} GiB",
            f"{run['bytes_each']:.0f}",
        ]
        for weights, run in _runs("growth").items()
    ]
    header = ["`WEIGHTS`", "states under attack", "time", "exploring", "solving", "peak memory"]
    return markdown([*header, "bytes a state"], rows)


def small_jobs():
    example, sampling = _run("the_readme_example"), _runs("sampling_a_wide_grid")
    release, loadtxt = "feint 0.1.0", "`np.loadtxt`"
    jobs = [
        ("the README's example, as a whole process", example, release),
        ("`check --sample`, 3 million steps on a wide grid †, one thread", sampling["1"], release),
        ("the same on two threads", sampling["None"], release),
        ("`shield` on `collision` †, one thread", _run("a_shield_against_collisions"), release),
        ("a CSV table of a million rows", _run("a_csv_table_against_loadtxt"), loadtxt),
        (
            "the same with shuffled keys, matched to a model",
            _run("a_csv_table_with_keys_against_loadtxt"),
            loadtxt,
        ),
    ]
    for case, run in _runs("impact_table_against_single_runs").items():
        jobs.append((f"`impact` on all features of {named(case)}", run, "its runs one by one"))
    rows = [[job, peer, *_race(run)] for job, run, peer in jobs]
    return markdown(["job", "peer", "feint", "the peer's time", "ratio"], rows)


def wide_threats():
    rows = [
        [
            named(case.split("-")[0]),
            case.split("-")[1],
            *(f"{run[key]:,}" for key in ("states", "queries")),
            f"{seconds(run['seconds'])} s",
        ]
        for case, run in _runs("every_feature_at_once").items()
    ]
    return markdown(["case", "ε", "states", "queries", "time"], rows)


def _run(test):
    return load("speed")[f"test_{test}"]


def _runs(test):
    """The runs of a parametrised benchmark, by their parameter."""
    start = f"test_{test}["
    return {
        name.removeprefix(start).removesuffix("]"): run
        for name, run in load("speed").items()
        if name.startswith(start)
    }


def _five():
    runs = {}
    for name, figure in _run("five_large_models").items():
        if " " in name:
            case, key = name.split()
            runs.setdefault(case, {})[key] = figure
    return runs


def _race(run):
    return f"{seconds(run['ours'])} s", f"{seconds(run['peer'])} s", f"{run['ratio']:.1f}"
