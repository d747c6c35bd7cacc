"""The value of a given strategy, and its likeliest run."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import NoReturn

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from feint.ir.query import BOTH, CoSafeReward, Direction, Graded, Objective
from feint.solver.bounded.induction import Horizon
from feint.solver.graph import DEFAULT, Method
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.nested import without_nested
from feint.solver.numbers import index_type
from feint.solver.problem import Rules, Solution, SparseModel
from feint.solver.reductions.dispatch import bounded, for_runs
from feint.solver.solve import evaluate, miss_of, solution
from feint.solver.strategy.induced import Induced, induced_by
from feint.solver.strategy.paths import Path, timed_path, unbounded_path
from feint.support.errors import UsageError
from feint.support.limits import Watch

_MAX_STEPS = 200


class Step(Struct, frozen=True):
    state: int
    choice: int
    rule: int
    """The row of the rules that applied, or -1."""


class Run(Struct, frozen=True):
    steps: tuple[Step, ...]
    end: int
    """The state after the last step."""
    probability: float
    """Of these steps, given their choices."""
    loop: int | None
    """For a lasso: the steps from this index on lead back to where they began."""
    truncated: bool
    """Whether the run has more steps than were kept."""


def evaluate_rules(
    model: SparseModel,
    objective: Objective,
    rules: Rules,
    *,
    budget: int | None = None,
    watch: Watch | None = None,
    method: Method = DEFAULT,
    exact: bool = False,
) -> dict[Direction, Solution]:
    """The least and the greatest value that the environment can bring about under `rules`.

    Raises UsageError if the rules don't fit the model, the objective or the budget. Only an
    objective without a step bound can be `exact`.
    """
    model, objective = without_inner_operators(model, objective, watch, method)
    induced = induced_by(LabelledMdp.of(model, watch, exact, method), rules, budget)
    miss = miss_of(induced.mdp, objective)
    solutions = {}
    for direction in BOTH:
        if horizon := _horizon(induced, objective, direction):
            values = horizon.values(induced.schedule)
        else:
            values = evaluate(induced.mdp, objective, direction)
        solutions[direction] = solution(values, miss, (1, len(model.initial)))
    return solutions


def likeliest_run(
    model: SparseModel,
    objective: Objective,
    direction: Direction,
    rules: Rules,
    *,
    budget: int | None = None,
    limit: int = _MAX_STEPS,
    initial: int | None = None,
    watch: Watch | None = None,
    method: Method = DEFAULT,
) -> Run | None:
    """The likeliest run under `rules` that satisfies the path formula (max) or violates it (min),
    cut to `limit` steps; None if there is none. For rewards, any run counts. Runs with an attack
    come before all others.

    It starts in the state `initial`, or in any initial state.
    """
    model, objective = without_inner_operators(model, objective, watch, method)
    if initial is not None:
        model = replace(model, initial=np.array([initial], model.target.dtype))
    on = partial(LabelledMdp.of, watch=watch, method=method.guessing())
    run = _likeliest(induced_by(on(model), rules, budget), objective, direction, limit, 0)
    if run is None or not len(rules.state) or any(model.costly[step.choice] for step in run.steps):
        return run
    doubled, twice = _remembering_attacks(model, rules)
    induced = induced_by(on(doubled), twice, budget)
    attacked = _likeliest(induced, objective, direction, limit, model.states)
    if attacked is None:
        return run
    states, choices, rows = model.states, len(model.costly), len(rules.state)
    steps = (
        Step(each.state % states, each.choice % choices, each.rule % rows if each.rule >= 0 else -1)
        for each in attacked.steps
    )
    return replace(attacked, steps=tuple(steps), end=attacked.end % states)


def harmful_run(
    model: SparseModel,
    objective: Objective,
    direction: Direction,
    rules: Rules,
    bar: float,
    *,
    budget: int | None,
    initial: int,
    watch: Watch | None,
    method: Method,
) -> Run | None:
    """As `likeliest_run`, but a run that has a value must take it to `bar` or beyond."""
    run = likeliest_run(
        model,
        objective,
        direction,
        rules,
        budget=budget,
        initial=initial,
        watch=watch,
        method=method,
    )
    if not isinstance(objective, Graded):
        return run

    from feint.solver.strategy.harm import Harm, harmful_path

    model = replace(model, initial=np.array([initial], model.target.dtype))
    mdp = LabelledMdp.of(model, watch, method=method.guessing())
    harm = Harm(objective, direction, bar)
    # A run does not say whether it ended by satisfying a co-safe formula or by refuting it.
    if run and not run.truncated and not isinstance(objective, CoSafeReward):
        choices = np.array([step.choice for step in run.steps], np.int64)
        if harm.is_done_by(mdp, choices, run.end, run.loop):
            return run
    induced = induced_by(mdp, rules, budget)
    path = harmful_path(induced, rules, harm, _MAX_STEPS, model.costly)
    return _as_run(induced, path, _MAX_STEPS) if path else None


def _remembering_attacks(model: SparseModel, rules: Rules) -> tuple[SparseModel, Rules]:
    """Two copies of the model and of the rules. A costly choice leads into the second."""
    is_attack = np.repeat(model.costly, np.diff(model.first_branch))
    wide_enough = index_type(2 * model.states, model.target)
    shift = np.append(is_attack, np.ones_like(is_attack)) * wide_enough(model.states)
    counts = model.states, len(model.costly), len(model.target)
    state, choice, branch = (np.tile(np.arange(count), 2) for count in counts)
    doubled = model.reindexed(
        state,
        choice,
        branch,
        first_choice=np.append(model.first_choice, model.first_choice[1:] + len(model.costly)),
        first_branch=np.append(model.first_branch, model.first_branch[1:] + len(model.target)),
        target=model.target[branch] + shift,
    )
    twice = {name: np.tile(column, 2) for name, column in asdict(rules).items()}
    return doubled, Rules(**twice | {"state": np.append(rules.state, rules.state + model.states)})


def _likeliest(
    induced: Induced, objective: Objective, direction: Direction, limit: int, least_end: int
) -> Run | None:
    """The likeliest of the runs whose last state has a number of at least `least_end`."""
    counts = induced.mdp.state_of(np.arange(induced.mdp.graph.states)) >= least_end
    if horizon := _horizon(induced, objective, direction):
        path = timed_path(horizon, induced.schedule or induced.mdp.schedule(), limit, counts)
    else:
        # Drop the map to the model, so that the path comes back in this MDP's own nodes.
        path = unbounded_path(
            for_runs(replace(induced.mdp, state=None, choice=None), objective, direction), counts
        )
    return _as_run(induced, path, limit) if path else None


def _as_run(induced: Induced, path: Path, limit: int) -> Run:
    mdp, graph = induced.mdp, induced.mdp.graph
    nodes, choices = path.nodes[: limit + 1], path.choices[:limit]
    chances = []
    for choice, successor in zip(choices, nodes[1:], strict=True):
        branches = slice(graph.first_branch[choice], graph.first_branch[choice + 1])
        chances.append(float(graph.probability[branches][graph.target[branches] == successor][0]))
    states = mdp.state_of(nodes).tolist()
    rows = induced.rules_at(nodes, np.arange(len(nodes)))
    steps = map(Step, states, mdp.choice_of(choices).tolist(), rows.tolist())
    truncated = path.unfinished or len(path.choices) > limit
    return Run(tuple(steps), states[-1], prod(chances), None if truncated else path.loop, truncated)


def without_inner_operators(
    model: SparseModel, objective: Objective, watch: Watch | None, method: Method
) -> tuple[SparseModel, Objective]:
    """Turns inner operators into atoms, which is only sound if no attack can change them."""

    def refuse(*_: object) -> NoReturn:
        raise UsageError("A property with a P or R inside has no single attack.")

    if model.costly.any():
        return without_nested(model, objective, refuse, watch, method)
    return without_nested(model, objective, evaluate, watch, method)


def _horizon(induced: Induced, objective: Objective, direction: Direction) -> Horizon | None:
    horizon = bounded(induced.mdp, objective, direction)
    if horizon is None and induced.schedule is not None:
        raise UsageError("The attack counts steps, but the property has no plain step bound.")
    return horizon
