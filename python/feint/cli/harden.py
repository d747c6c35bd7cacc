"""`feint harden`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import feint
from feint.cli.job import Job, print_json, print_text
from feint.cli.main import UNDECIDED
from feint.cli.options import (
    model_argument,
    model_options,
    policy_argument,
    policy_options,
    property_option,
    threat_options,
)
from feint.cli.train import chosen, episode_options, out_option, progress_bar
from feint.support.errors import UsageError
from feint.support.files import check_output

if TYPE_CHECKING:
    from feint.defence.results import HardenResult


@click.command("harden")
@model_argument
@policy_argument
@property_option
@threat_options
@click.option(
    "--against",
    type=click.Choice(["optimal", "pia"]),
    default="optimal",
    show_default=True,
    help="Every attack, or the paper's adversarial training.",
)
@out_option
@click.option("--rounds", metavar="N", help="Each trains, then verifies; 12 by default.")
@click.option("--learning-rate", metavar="RATE", type=float, help="By default, by the network.")
@click.option(
    "--max-clean-loss",
    metavar="D",
    type=float,
    help="Keep no policy whose clean value is worse by more than this.",
)
@click.option("--seed", metavar="S", help="0 by default.")
@episode_options
@policy_options
@model_options
def command(
    model_path: str,
    policy_path: str,
    specs: tuple[str, ...],
    features: str | None,
    epsilon: str | None,
    norm: str,
    clip: bool,
    out: str,
    settings: dict[str, Any],
    job: Job,
    **flags: Any,
) -> int:
    """Train POLICY against an attack, and keep the version that verifies best.

    The property says which way the attacker pushes: Pmax=? or Pmin=?. --reward, --cost,
    --terminal and --max-steps are for --against pia, which otherwise learns from the property.
    """
    if features is None:
        raise UsageError("Name what the attacker may bend with --features.")
    threat = feint.Threat(features, epsilon, norm, clip)  # type: ignore[arg-type]
    check_output(out, model_path, policy_path, *specs)
    model = job.load_model(model_path)
    queries = job.load_queries(model, specs)
    if len(queries) != 1:
        raise UsageError(f"Hardening takes one property, and got {len(queries)}.")
    policy = job.load_policy(policy_path, settings)
    from feint.defence.harden import harden

    keywords: dict[str, Any] = {**job.options(), "progress": None, **chosen(flags)}
    with progress_bar(job.progress) as status:
        result = harden(model, policy, queries[0], threat, out, status=status, **keywords)
    if job.as_json:
        print_json(result.to_json())
    else:
        print_text(_table(result))
    return 0 if result.complete else UNDECIDED


def _table(result: HardenResult) -> str:
    before, after = result.before, result.after
    rows: list[tuple[str, float | None, float | None]] = [
        ("clean", before.clean, after.clean),
        ("worst case", before.attacked, after.attacked),
    ]
    if before.fgsm is not None:
        rows.insert(1, ("under FGSM", before.fgsm, after.fgsm))
    rows += [(f"  {f} alone", old, after.by_feature[f]) for f, old in before.by_feature.items()]
    width = max(len(name) for name, _, _ in rows)
    sign = 1 if result.direction == "max" else -1
    lines = [result.property, "", f"{'':{width}}  {'before':>10}  {'after':>10}"]
    for name, old, new in rows:
        is_worse = old is not None and new is not None and sign * (new - old) > 1e-5
        cells = "  ".join(f"{'?' if v is None else format(v, '.6g'):>10}" for v in (old, new))
        lines.append(f"{name:{width}}  {cells}{'  worse' if is_worse else ''}")
    return "\n".join([*lines, "", *result.notes, f"Wrote {result.path} in {result.seconds:.0f} s."])
