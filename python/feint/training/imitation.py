"""Fitting a new network to the optimal scheduler of a property."""

from __future__ import annotations

import math
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace

from feint.agents.batch import Flags
from feint.agents.export import write_policy
from feint.agents.matching import MatchedPolicy
from feint.agents.policy import Policy
from feint.analysis.check import check
from feint.channels.channel import NOBODY
from feint.engine.call import Call
from feint.engine.full_model import FullModel
from feint.engine.goal import Goal, require_direction
from feint.engine.options import Options
from feint.engine.problem import Problem
from feint.engine.run import explorer_for
from feint.engine.scope import scope_of
from feint.frontends.model import Model
from feint.ir.query import Query
from feint.solver.graph import Method
from feint.solver.problem import UNCONTROLLED, Rules
from feint.solver.solve import TOLERANCE, solve
from feint.solver.strategy.optimal import optimal_rules
from feint.support.errors import LimitError
from feint.support.files import PathLike, copy_file
from feint.support.notes import Note
from feint.support.progress import Listener, Progress
from feint.training.networks import perceptron, reseed, scores_of
from feint.training.results import TrainResult
from feint.training.settings import Settings
from feint.training.supervised import Examples, Fitter

_ROUNDS, _BROAD_ROUNDS = 20, 3
_PATIENCE = 6


def imitate_scheduler(
    model: Model,
    matched: MatchedPolicy,
    spec: PathLike,
    out: Path,
    settings: Settings,
    limits: Options,
    patience: int | None,
    status: Listener,
) -> TrainResult:
    """Keeps the network with the best verified value, and stops if that is the optimum."""
    call = Call(model, limits)
    how, watch, method = call.settings, call.watch, Method.of(call.settings)
    query = require_direction(call.query(spec).for_agent(), "Imitation")
    problem = Problem(query.program, NOBODY, call.agent(matched.policy, query.program, 0), None)
    (direction,) = query.directions
    sign = 1 if direction == "max" else -1
    full = FullModel.for_planning(explorer_for(problem, call), scope_of(query.objective))
    solved = solve(full.sparse, query.objective, direction, watch=watch, method=method)
    optimum = full.overall(solved.value[-1], np.max if sign > 0 else np.min)
    observations = matched.encode(full.views).astype(np.float32)
    goal = Goal.against(query)
    is_decided = goal.payoff(full.states)[1] if goal else np.zeros(len(observations), bool)
    right = _scheduled(full, query, method) | is_decided[:, None]
    states = np.arange(len(observations))
    is_met = full.reachable(states, (right & full.among).argmax(axis=1), is_decided)
    random = reseed(settings.seed)
    network = perceptron(observations, settings.layers, len(matched.actions), settings.is_tuned)
    fitter = Fitter(network, random)
    best, fewest, stale, notes = None, math.inf, 0, []
    for done in range(_ROUNDS):
        # Once the network fits most states, those that it can meet are what counts.
        rows = is_met if done >= _BROAD_ROUNDS else np.ones_like(is_met)
        examples = Examples.of(
            observations[rows], right[rows], full.among[rows], np.ones(rows.sum())
        )
        try:
            fitter.fit(examples, settings.rate(done / _ROUNDS), 5, 100, watch.check)
        except LimitError as error:
            if best is None:
                raise
            notes.append(Note(f"{error} The file holds the best policy so far.", "limit"))
            break
        with TemporaryDirectory(prefix="feint-") as folder:
            path = Path(folder, "a.onnx")
            write_policy(network, len(matched.observe), path, matched.settings())
            candidate = Policy(path, threads=how.threads)
            value = getattr(check(model, candidate, query, threads=how.threads).clean, direction)
            if value is not None and (best is None or sign * value > sign * best):
                best, stale = value, 0
                copy_file(path, out)
        if best is None:
            raise LimitError("A limit of memory left the policy without a value.")
        if status:
            status(
                Progress(f"value {best:.6g}, optimum {optimum:.6g}", done=done + 1, total=_ROUNDS)
            )
        is_optimal = math.isclose(best, optimum, rel_tol=2 * TOLERANCE, abs_tol=2 * TOLERANCE)
        winners = matched.rule.top(scores_of(network, observations), full.enabled)
        is_reachable = full.reachable(states, winners, is_decided)
        mistakes = int(np.count_nonzero(~right[states, winners][is_reachable]))
        fewest, stale = (mistakes, 0) if mistakes < fewest else (fewest, stale + 1)
        if is_optimal or not mistakes or 0 < (_PATIENCE if patience is None else patience) < stale:
            break
        is_met |= is_reachable
    return TrainResult(
        out,
        "imitation",
        watch.elapsed(),
        value=best,
        optimum=optimum,
        complete=not notes,
        notes=tuple(notes),
    )


def _scheduled(full: FullModel, query: Query, method: Method) -> Flags:
    """The winning actions that do as the scheduler does when it starts in each state.

    A network has no memory, so of a scheduler with memory it learns the first step.
    """
    decision = full.sparse.decision
    # The solver plans for an attacker, as departures from a policy: here, from the first action.
    chosen = np.where(full.enabled.any(axis=1), full.enabled.argmax(axis=1), UNCONTROLLED)
    from_everywhere = replace(
        full.sparse,
        initial=full.sparse.all_states,
        costly=(decision != UNCONTROLLED) & (decision != chosen[full.sparse.owner]),
    )
    rules = optimal_rules(from_everywhere, query.objective, query.directions[0], method=method)
    departs = (rules.mode == 0) & (rules.first_step == 0) & (rules.decision != Rules.CLEAN)
    chosen[rules.state[departs]] = rules.decision[departs]
    right: Flags = full.effect == chosen[:, None]
    return right
