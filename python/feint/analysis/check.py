"""The value of a property with no attack, or under one that is fixed."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from msgspec.structs import replace

from feint.agents.policy import Policy
from feint.channels.attack import Attack
from feint.channels.channel import NOBODY, Disturbance
from feint.channels.faults import Fault
from feint.channels.saved import PlayedAttack
from feint.channels.sensors import Faults
from feint.channels.timed import Timed
from feint.engine.call import Call
from feint.engine.explorer import Explorer
from feint.engine.options import Options
from feint.engine.problem import Problem
from feint.engine.run import explorer_for, run
from feint.engine.scope import scope_of
from feint.engine.solving import solve_explored
from feint.engine.starts import with_starts
from feint.engine.summary import logged, summary
from feint.evidence.audit import audit
from feint.frontends.model import Model
from feint.frontends.restart import restarting
from feint.ir.query import BOTH, CumulativeReward, Query, TotalReward
from feint.results.result import CheckResult, Values
from feint.rollout.value import estimate_value
from feint.support.checks import whole_number
from feint.support.errors import UsageError
from feint.support.files import PathLike


@restarting
def check(
    model: Model,
    policy: Policy | None,
    query: Query | PathLike,
    attack: Disturbance | Fault | Sequence[Fault] | Attack | None = None,
    *,
    sample: int | None = None,
    seed: int = 0,
    allow_different: bool = False,
    **options: Unpack[Options],
) -> CheckResult:
    """The value of a property under `policy`, or over all policies if that is None.

    With an `attack`, also the value under it and the impact. A threshold, as in `P<=0.05 [ … ]`,
    is judged on the attacked value if there is one.

    Args:
        model: the model that the policy acts in.
        policy: the policy, or None for the least and the greatest value over all policies.
        query: one property, as text, as a file, or from `model.queries`.
        attack: an attack with a fixed rule (`FGSM`, `Timed`), or faulty sensors. Only with
            `sample`, also a saved attack; `replay` gives its exact value.
        sample: explore nothing, and give only an `estimate` from this many runs.
        seed: the random seed of those runs.
        allow_different: as for `replay`, which makes the same checks of a saved attack.
        **options: see `Options`.

    Returns:
        A result with `clean` and, under an attack, `attacked` and `impact`.

    Raises:
        UsageError: an argument is out of range, or does not fit the others.
        ModelError: the model or the property is malformed, or a reached state is illegal.
        PolicyError: the policy does not fit the model, or gives unusable scores.
        FileError: a saved attack is damaged, or leaves its own threat.
        UndecidedError: nothing can be proved. If a limit leaves proved bounds, those are returned
            instead.

    Example:
        >>> feint.check(model, policy, 'Pmax=? [ F "empty" ]').clean.max
        0.0
    """
    call = Call(model, options)
    asked = call.query(query)
    world = asked.program
    if isinstance(attack, Attack) and sample is not None:
        audit(call, policy, attack, allow_different)
        agent = call.agent(policy, world, attack.threat.margin)
        problem = Problem(world, PlayedAttack(agent, attack), agent, asked)
    elif attack is None:
        alone = call.agent_if_any(policy, world)
        asked = asked if alone else asked.for_agent()
        problem = Problem(asked.program, NOBODY, alone, asked)
    else:
        disturbance = _disturbance(attack)
        agent = call.agent(policy, world, disturbance._margin(world))
        channel = disturbance._channel(agent, call.settings)
        problem = Problem(world, channel, agent, asked, wants_values=True)
    threat, faults = problem.channel.threat, problem.channel.faults
    result = CheckResult("check", asked.text, asked.name, threat, faults=faults)

    if sample is not None:
        count = whole_number(sample, "sample", 1, 100_000_000)
        explorer = explorer_for(replace(problem, task="sample"), call)
        estimate = estimate_value(explorer, asked, count, whole_number(seed, "seed", 0, 2**62))
        return logged(
            dataclasses.replace(result, estimate=estimate, complete=not call.log.limit), explorer
        )
    answer = run(problem, call)
    if isinstance(attack, Timed):
        attacks = _expected_attacks(answer.explorer, asked)
        result = dataclasses.replace(result, expected_attacks=attacks, complete=not attacks.bounds)
    return logged(summary(with_starts(result, answer), answer), answer.explorer)


def _disturbance(attack: object) -> Disturbance:
    if isinstance(attack, Disturbance):
        return attack
    faults: list[Any] = list(attack) if isinstance(attack, list | tuple) else [attack]
    if not (faults and all(isinstance(each, Fault) for each in faults)):
        raise UsageError(
            "An attack to check is a feint.FGSM, a feint.Timed, or one or more feint.Fault. "
            "Use `replay` for files."
        )
    return Faults(faults)


def _expected_attacks(explorer: Explorer, query: Query) -> Values:
    # Here stopping where the property is decided is no shortcut, but part of the question.
    scope = scope_of(query.objective)
    explorer = replace(explorer, settings=replace(explorer.settings, exact=False))
    explored = explorer.explore(scope)
    ones = explored.sparse.costly.astype(np.float64)
    sparse = replace(explored.sparse, reward=ones, reward_error=None, nonnegative_rewards=True)
    explored = replace(explored, sparse=sparse)
    counted = TotalReward(0) if scope.horizon is None else CumulativeReward(0, scope.horizon)
    count = solve_explored(explorer, explored, counted, BOTH).values(BOTH)
    return dataclasses.replace(
        count, bounds={d: (max(low, 0.0), up) for d, (low, up) in count.bounds.items()}
    )
