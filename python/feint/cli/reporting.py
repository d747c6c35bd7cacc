"""--report: its flags, and the further analyses that fill in the page's pictures."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import feint
from feint.cli.answers import Answers
from feint.cli.job import warn
from feint.cli.options import refuse, stacked
from feint.support.errors import FeintError
from feint.support.files import check_output

if TYPE_CHECKING:
    from feint.analysis.results import Result
    from feint.model.query import Query

_BUDGET = 5
_MAP_COLUMNS = 4
_LEAST_SECONDS = 15.0
"""The pictures may take this long for each property, or as long as its result took."""

report_option = click.option(
    "--report", metavar="FILE", help="Write the results and their pictures as one HTML page."
)
report_options = stacked(
    report_option,
    click.option(
        "--grid",
        metavar="COLUMNS",
        type=click.IntRange(1, 256),
        help="Lay the features of the report's impact map out as a grid.",
    ),
)


def check_report(path: str | None, *inputs: str | None) -> None:
    """Refuse, before any work, a report that could not be written."""
    if path is None:
        refuse(["grid"], "lays out a report. Add --report FILE.")
        return
    from feint.report.page import check_extras

    check_extras()
    check_output(path, *inputs)


def write_report(
    path: str | None,
    grid: int | None,
    answers: Answers,
    model: feint.Model,
    policy: feint.Policy | None,
    queries: list[Query],
    **threat_options: Any,
) -> None:
    """`threat_options` are the `norm` and `clip` of the command, and a radius's `features`."""
    if path is None:
        return
    from feint.report import page

    supporting: list[Result] = []
    for query, result in zip(queries, answers.results, strict=True):
        if policy and (threat := _telling_threat(result, **threat_options)):
            supporting += _support(answers, model, policy, query, result, threat)
    facts = {
        "model": model.name,
        "constants": ", ".join(f"{name}={value}" for name, value in model.constants.items()),
        "policy": policy and policy.path,
    }
    known = {name: value for name, value in facts.items() if value}
    with answers.writing(path):
        page.save(page.render(answers.results, supporting, known, grid, answers.find_run), path)


def _telling_threat(
    result: Result, features: str = "all", norm: str = "linf", clip: bool = False
) -> feint.Threat | None:
    """The threat whose budget curve and run say most about the result."""
    if result.analysis == "verify":
        return result.threat
    if result.analysis == "radius" and result.radius is not None:
        return feint.Threat(features, min(result.radius + 1, result.radius_limit or 0), norm, clip)
    impacts = {(r.feature, r.epsilon): r.verified and r.verified.impact for r in result.features}
    if not any(impacts.values()):
        return None
    feature, epsilon = max(impacts, key=lambda place: impacts[place] or 0)
    return feint.Threat(feature, epsilon, norm, clip)


def _support(
    answers: Answers,
    model: feint.Model,
    policy: feint.Policy,
    query: Query,
    result: Result,
    threat: feint.Threat,
) -> Iterator[Result]:
    if not result.complete:
        return
    deadline = time.monotonic() + max(_LEAST_SECONDS, result.seconds.get("total", 0))
    runs: list[tuple[feint.Threat, int | None]] = []
    if result.analysis != "verify":
        runs.append((threat, None))
    if result.budget is None and result.impact != 0:
        runs.append((threat, _BUDGET))
    if not result.features:
        runs += (
            (single, None) for single in _single_features(threat, policy.match(model).features)
        )
    try:
        for each, budget in runs:
            seconds = min(deadline - time.monotonic(), answers.job.remaining() or float("inf"))
            if seconds <= 0:
                raise feint.LimitError("They would take too long.")
            yield answers.compute(
                feint.verify,
                model,
                policy,
                query,
                each,
                budget=budget,
                timeout=seconds,
                exact=False,
            )
    except FeintError as error:
        warn(f"The report leaves out some pictures for {result.property}. {error}")


def _single_features(threat: feint.Threat, observed: tuple[str, ...]) -> Iterator[feint.Threat]:
    """Each feature of the threat alone, at a few ε up to its own."""
    greatest = threat.epsilon
    steps = {-(-greatest * column // _MAP_COLUMNS) for column in range(1, _MAP_COLUMNS + 1)}
    for feature in observed:
        own = threat.epsilons.get(feature, threat.epsilons.get("all", 0))
        for epsilon in sorted(step for step in {*steps, own} if 0 < step <= own):
            yield feint.Threat(feature, epsilon, threat.norm, threat.clip)
