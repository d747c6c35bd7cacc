"""Fitting a new network to the optimal scheduler of a property."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from feint.analysis.check import check
from feint.analysis.engine.setup import bind_policy, compile_query, start
from feint.explore.batch import Flags
from feint.explore.explorer import Explorer
from feint.explore.full_model import FullModel
from feint.explore.goal import Goal, require_direction
from feint.explore.scope import scope_of
from feint.languages.model import Model
from feint.model.query import Query
from feint.policies.matching import MatchedPolicy
from feint.solver.problem import UNCONTROLLED, Rules
from feint.solver.solve import TOLERANCE, solve
from feint.solver.strategy.optimal import optimal_rules
from feint.support.files import PathLike
from feint.support.progress import Listener, Progress
from feint.training.candidates import exported, keep, value_of
from feint.training.networks import perceptron, reseed, scores_of
from feint.training.results import TrainResult
from feint.training.settings import Settings
from feint.training.supervised import Examples, Fitter

_ROUNDS, _BROAD_ROUNDS = 20, 3


def imitate_scheduler(
    model: Model,
    matched: MatchedPolicy,
    spec: PathLike,
    out: Path,
    settings: Settings,
    status: Listener,
) -> TrainResult:
    """Keeps the network with the best verified value, and stops if that is the optimum."""
    threads = torch.get_num_threads()
    how, watch, log = start(model, {"threads": threads})
    query = require_direction(compile_query(model, spec, log).for_agent(), "Imitation")
    bound = bind_policy(model, matched.policy, 0, how, watch, log)
    (direction,) = query.directions
    sign = 1 if direction == "max" else -1
    full = FullModel.for_planning(
        Explorer(query.program, bound, how, watch, log), scope_of(query.objective)
    )
    optimum = sign * float((sign * solve(full.sparse, query.objective, direction).value).max())
    observations = matched.encode(full.views).astype(np.float32)
    goal = Goal.against(query)
    is_decided = goal.payoff(full.states)[1] if goal else np.zeros(len(observations), bool)
    right = _scheduled(full, query) | is_decided[:, None]
    states = np.arange(len(observations))
    is_met = full.reachable(states, (right & full.among).argmax(axis=1), is_decided)
    random = reseed(settings.seed)
    network = perceptron(observations, settings.layers, len(matched.actions), settings.is_tuned)
    fitter = Fitter(network, random)
    best = None
    for done in range(_ROUNDS):
        # Once the network fits most states, the states that it can meet are what counts.
        rows = is_met if done >= _BROAD_ROUNDS else np.ones_like(is_met)
        examples = Examples.of(
            observations[rows], right[rows], full.among[rows], np.ones(rows.sum())
        )
        fitter.fit(examples, settings.rate(done / _ROUNDS), 5, 100, lambda: None)
        with exported(network, matched, threads) as candidate:
            value = value_of(check(model, candidate, query, threads=threads).clean, direction)
            if best is None or sign * value > sign * best:
                best = value
                keep(candidate, out)
        if status:
            status(
                Progress(f"value {best:.6g}, optimum {optimum:.6g}", done=done + 1, total=_ROUNDS)
            )
        is_optimal = math.isclose(best, optimum, rel_tol=2 * TOLERANCE, abs_tol=2 * TOLERANCE)
        winners = matched.rule.top(scores_of(network, observations), full.enabled)
        is_reachable = full.reachable(states, winners, is_decided)
        if is_optimal or right[states, winners][is_reachable].all():
            break
        is_met |= is_reachable
    return TrainResult(out, "imitation", watch.elapsed(), value=best, optimum=optimum)


def _scheduled(full: FullModel, query: Query) -> Flags:
    """The winning actions that do as the scheduler does when it starts in each state.

    A network has no memory, so of a scheduler with memory it learns the first step.
    """
    count, decision = len(full.states), full.sparse.decision
    # The solver plans for an attacker, as departures from a policy: here, from the first action.
    chosen = np.where(full.enabled.any(axis=1), full.enabled.argmax(axis=1), UNCONTROLLED)
    from_everywhere = replace(
        full.sparse,
        initial=np.arange(count, dtype=np.uint32),
        costly=(decision != UNCONTROLLED) & (decision != chosen[full.owner]),
    )
    rules = optimal_rules(from_everywhere, query.objective, query.directions[0])
    departs = (rules.mode == 0) & (rules.first_step == 0) & (rules.decision != Rules.CLEAN)
    chosen[rules.state[departs]] = rules.decision[departs]
    right: Flags = full.effect == chosen[:, None]
    return right
