"""`feint train`, and what it shares with `feint harden`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, get_args

import click

from feint.cli.job import print_json, print_text
from feint.cli.main import UNDECIDED
from feint.cli.options import chosen, joined, json_option, model_argument, stacked
from feint.cli.progress import ProgressLine
from feint.support.choices import Algorithm, OnDisabled
from feint.support.files import check_output

if TYPE_CHECKING:
    from feint.training.results import TrainResult

_RULES = [rule for rule in get_args(OnDisabled) if rule != "error"]

# fmt: off
episode_options = stacked(
    click.option("--reward", metavar="NAME",
                 help="The reward structure to maximise, by name or position."),
    click.option("--cost", metavar="NAME", help="A reward structure to minimise instead."),
    click.option("--terminal", metavar="LABEL", help="A label or condition that ends an episode."),
    click.option("--max-steps", metavar="N", type=int, help="The most steps in one episode; 200 by "
    "default."),
)
_flags = stacked(
    click.option("--const", "constants", metavar="K=V,...", multiple=True,
                 help="Values for the model's undefined constants. May be repeated."),
    episode_options,
    click.option("--imitate", metavar="PROP",
                 help="Imitate the optimal policy for this property, and use no reward."),
    click.option("--observe", metavar="LIST", multiple=True, callback=joined,
                 help="The network's inputs; by default all variables, as declared, or onehot(s) "
                      "on a gym: model that observes a state's number."),
    click.option("--actions", metavar="LIST", multiple=True, callback=joined,
                 help="The actions that the policy chooses among; by default all, as declared."),
    click.option("--on-disabled", type=click.Choice(_RULES),
                 help="If the top action is not enabled: take the best enabled one (the default), "
                      "take the alphabetically first, or end the run."),
    click.option("--preset", metavar="NAME",
                 help="'paper' has the settings of Gross et al. paper-taxi, paper-freeway, "
                 "paper-collision, paper-smart-grid and paper-stock-market also have their numbers "
                 "of episodes."),
    click.option("--algorithm", type=click.Choice(get_args(Algorithm)), help="dqn by default."),
    click.option("--layers", metavar="N,N,...", help="The widths of the hidden layers; 128,128 by "
    "default."),
    click.option("--steps", metavar="N", help="Stop after this many steps; 500000 by default."),
    click.option("--episodes", metavar="N", help="Stop after this many episodes instead."),
    click.option("--learning-rate", metavar="RATE", type=float, help="0.002 by default."),
    click.option("--batch-size", metavar="N", help="128 by default."),
    click.option("--gamma", metavar="G", type=float, help="The discount factor; 0.97 by default."),
    click.option("--seed", metavar="S", help="The same seed gives the same policy; 0 by default."),
    click.option("--resume", is_flag=True, help="Go on from FILE.checkpoint, if there is one."),
    click.option("--threads", metavar="N", type=click.IntRange(1), help="1 by default."),
    click.option("--patience", metavar="N",
                 help="Stop after N rounds without a gain; 15 by default, and 0 for never."),
    click.option("--timeout", metavar="SECONDS", help="Stop after this time, with the best policy "
    "so far."),
    click.option("--max-states", metavar="N", help="The limit on the states that --imitate "
    "explores."),
    click.option("--max-memory", metavar="SIZE", help="The memory limit, such as 8G."),
    json_option,
)
# fmt: on


@click.command("train")
@model_argument
@click.option("--out", metavar="FILE", required=True, help="The ONNX file to write.")
@_flags
def command(
    model_path: str, out: str, constants: tuple[str, ...], as_json: bool, **flags: Any
) -> int:
    """Learn a policy for MODEL, from a reward or by imitation.

    Without --reward, --cost or --imitate, it maximises the model's first reward structure.
    """
    from feint.frontends.model import Model

    check_output(out)
    model = Model(model_path, ",".join(constants))
    from feint.training import train

    with ProgressLine() as line:
        result = train(model, out, status=line, **chosen(flags))
    if as_json:
        print_json(result.to_json())
    else:
        print_text("\n".join([_summary(result), *result.notes]))
    return 0 if result.complete else UNDECIDED


def _summary(result: TrainResult) -> str:
    if result.method == "imitation":
        found = f"Its verified value is {result.value:.6g}; the optimum is {result.optimum:.6g}."
    else:
        resumed = f", resumed at {result.resumed_at:,}" if result.resumed_at else ""
        found = (
            f"{result.method.upper()} took {result.steps:,} steps{resumed}, in "
            f"{result.episodes:,} episodes. The policy's mean return is {result.mean_return:.6g}."
        )
    return f"Wrote {result.path} in {result.seconds:.0f} s. {found}"
