"""The worst case under every attack within a threat."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Unpack

from feint.agents.policy import Policy
from feint.channels.adversary import Adversary, parse_budget
from feint.channels.threat import Threat
from feint.engine.call import Call
from feint.engine.harm import directed
from feint.engine.options import Options
from feint.engine.problem import Problem
from feint.engine.run import run
from feint.engine.starts import with_starts
from feint.engine.summary import logged, summary
from feint.engine.verdict import parse_alpha
from feint.evidence.on_demand import Evidence
from feint.evidence.optimal_attack import OptimalAttack
from feint.frontends.model import Model
from feint.frontends.restart import restarting
from feint.ir.query import Query
from feint.results.result import VerifyResult
from feint.support.checks import whole_number
from feint.support.choices import Cost, Harm
from feint.support.errors import UsageError
from feint.support.files import PathLike


@restarting
def verify(
    model: Model,
    policy: Policy,
    query: Query | PathLike,
    threat: Threat,
    alpha: float | str | Fraction | None = None,
    *,
    budget: int | None = None,
    cost: Cost = "steps",
    explain: int | None = None,
    harm: Harm | None = None,
    **options: Unpack[Options],
) -> VerifyResult:
    """The clean value of a property, its worst case under `threat`, and the impact.

    Args:
        model: the model that the policy acts in.
        policy: the policy whose observations are attacked.
        query: one property, as text, as a file, or from `model.queries`.
        threat: what the attacker may do.
        alpha: the policy is robust if the impact is at most this.
        budget: the number of steps on which the attacker may change the action.
        cost: "steps", or "size" for a budget on the sum of the absolute offsets in a run.
        explain: also give this many `critical` states, and the `strikes` of the attack.
        harm: "up" or "down", the one direction to judge, whatever the property says. Without it
            or a threshold, "robust" needs an impact within α in both.
        **options: see `Options`.

    Returns:
        A result with `clean`, `attacked` and `impact`, and a `verdict` if there is an α or a
        threshold. Its `attack()` reaches the worst case.

    Raises:
        UsageError: an argument is out of range, or does not fit the others.
        ModelError: the model or the property is malformed, or a reached state is illegal.
        PolicyError: the policy does not fit the model, or gives unusable scores.
        UndecidedError: nothing can be proved. If a limit leaves proved bounds, those are returned
            instead.

    Example:
        >>> threat = feint.Threat(["fuel"], epsilon=2)
        >>> feint.verify(model, policy, 'Pmax=? [ F "empty" ]', threat, alpha=0.05).verdict
        'not robust'
    """
    call = Call(model, options)
    if not isinstance(threat, Threat):
        raise UsageError('`verify` needs a Threat, such as feint.Threat(["fuel"], epsilon=1).')
    tolerated, budget = parse_alpha(alpha), parse_budget(budget, cost)
    count = 0 if explain is None else whole_number(explain, "explain", 1)
    asked, harm = directed(call.query(query), harm, tolerated)

    def attacked(call: Call, asked: Query) -> OptimalAttack:
        agent = call.agent(policy, asked.program, threat.margin)
        channel = Adversary(agent, threat, budget, cost)
        problem = Problem(asked.program, channel, agent, asked, "solve", tolerated, harm, count > 0)
        return OptimalAttack(model, run(problem, call))

    found = attacked(call, asked)
    if call.cache:
        call.cache._keep(found)
    untimed: Options = options | {"timeout": None, "progress": None, "cache": None}

    @restarting
    def again(model: Model) -> OptimalAttack:
        return attacked(
            anew := Call(model, untimed), directed(anew.query(asked), harm, tolerated)[0]
        )

    answer, solved = found.answer, found.attacked
    curves = asked.directions if budget is not None else ()
    result = VerifyResult(
        "verify",
        asked.text,
        threat=answer.explorer.channel.threat,
        alpha=None if tolerated is None else float(tolerated),
        harm=harm,
        budget=budget,
        by_budget={d: solved.by_budget(d) for d in curves if solved.solutions[d].complete},
        by_budget_bounds={d: solved.bounds(d) for d in curves if not solved.solutions[d].complete},
        cost="size" if cost == "size" else None,
        _evidence=Evidence(found, lambda: again(model)),
    )
    if count:
        from feint.evidence.explanation import explanation

        critical, strikes = explanation(found, count)
        result = replace(result, critical=critical, strikes=strikes)
    return logged(summary(with_starts(result, answer), answer), answer.explorer)
