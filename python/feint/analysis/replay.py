"""The audit of a saved attack: nothing in it is trusted but the offsets."""

from __future__ import annotations

import inspect
import math
import os
from typing import Unpack

import numpy as np

from feint.analysis.engine.context import Context
from feint.analysis.engine.solving import BOTH, Measured, focus_for, unknown
from feint.analysis.engine.worst_case import refuse_unverifiable
from feint.analysis.options import Options
from feint.analysis.results import Result
from feint.explore.controllers import Batch, ByRecipe
from feint.explore.explorer import Explored, explore
from feint.languages.model import Model
from feint.model.query import Query
from feint.policies.policy import Policy
from feint.solver.problem import Rules
from feint.solver.strategy.evaluation import follow
from feint.support.errors import FileError, LimitError, UsageError
from feint.support.files import PathLike
from feint.threats.attack import Attack
from feint.threats.heuristics import row_keys
from feint.threats.perturbations import Ints, Reach

_AGREEMENT = 3e-6


def replay(
    model: Model | PathLike,
    policy: Policy | PathLike,
    attack: Attack | PathLike,
    *,
    allow_different: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Check that an attack stays within its threat, show it to the network, and compute its value.

    The constants, the property and the policy's matching come from the attack. A model or policy
    other than the one that it was made for is an error, unless `allow_different`.
    """
    attack = attack if isinstance(attack, Attack) else Attack.load(attack)
    if options.get("exact") or options.get("tie_tolerance"):
        raise UsageError("A replay takes neither `exact` nor a tie tolerance.")
    context = Context(_model_for(attack, model), _policy_for(attack, policy), options)
    differences = _different_files(context, attack)
    _report(context, differences, allow_different)
    query = _query_of(context, attack)
    context.connect(attack.threat.epsilon)
    if context.actor.matched.settings() != attack.policy.settings:
        differences.append("The policy is not matched to the model as it was for the attack.")
        _report(context, differences, allow_different)

    table = _ViewTable(context, attack)
    steering = ByRecipe(context, table.views, table.most_views)
    explored = explore(context, focus_for(context, query.objective), steering)
    try:
        with context.phase("solve"):
            rules = table.rules(explored)
            solutions = follow(
                explored.sparse, query.objective, rules, budget=attack.budget, watch=context
            )
    except LimitError as error:
        context.note(f"Solving did not finish. {error}")
        solutions = dict.fromkeys(BOTH, unknown(query.objective, (1, len(explored.sparse.initial))))
    measured = Measured(explored, solutions)
    confirmed = None
    if solutions[attack.direction].complete:
        value = measured.by_budget(attack.direction)[-1]
        confirmed = math.isclose(value, attack.value, rel_tol=_AGREEMENT, abs_tol=_AGREEMENT)
        if not confirmed:
            context.note(f"The attack states {attack.value:.7g}, but it reaches {value:.7g}.")
    return Result(
        "replay",
        query.text,
        threat=attack.threat,
        attacked=measured.values(BOTH),
        direction=attack.direction,
        budget=attack.budget,
        confirmed=confirmed,
        complete=measured.complete and bool(confirmed or differences),
        **context.summary(),
    )


def _model_for(attack: Attack, model: Model | PathLike) -> Model:
    if not isinstance(model, Model):
        return Model(model, attack.model.settings)
    if model.constants or not attack.model.settings:
        return model
    return Model.from_text(model.text, attack.model.settings, name=model.name)


def _policy_for(attack: Attack, policy: Policy | PathLike) -> Policy:
    settings = attack.policy.settings
    allowed = inspect.signature(Policy).parameters.keys() - {"source", "provider", "threads"}
    for name in settings.keys() - allowed:
        raise FileError(f"The attack is damaged: a policy has no setting '{name}'.")
    if isinstance(policy, str | os.PathLike):
        return Policy(policy, **settings)
    if isinstance(policy, Policy) and policy.path and "actions" not in policy.settings():
        return Policy(policy.path, **settings)
    return policy


def _different_files(context: Context, attack: Attack) -> list[str]:
    model, policy = context.model, context.policy
    differences = []
    if model.digest != attack.model.digest:
        differences.append(f"The model differs from the {attack.model.name} of the attack.")
    if model.constants != attack.model.settings:
        differences.append(f"The constants differ from the attack's {attack.model.settings}.")
    if policy is not None and policy.digest != attack.policy.digest:
        differences.append(f"The policy differs from the {attack.policy.name} of the attack.")
    return differences


def _report(context: Context, differences: list[str], are_allowed: bool) -> None:
    if differences and not are_allowed:
        raise UsageError(f"{' '.join(differences)} To replay it anyway, add --allow-different.")
    for sentence in differences:
        context.note(sentence)


def _query_of(context: Context, attack: Attack) -> Query:
    # Without a bracket, the text would be taken for the path of a file to read.
    text = f"{attack.declarations}\n{attack.property}"
    queries = context.model.queries(text) if "[" in text else []
    if len(queries) != 1:
        raise FileError("The attack is damaged: it must state one property.")
    refuse_unverifiable(queries[0])
    return context.compile(queries[0])


class _ViewTable:
    """The views that an attack shows in each state, at whatever step and in whatever mode."""

    def __init__(self, context: Context, attack: Attack) -> None:
        self._context, self._attack = context, attack
        self._states, self._offsets = _checked_rules(context, attack)
        self._keys = row_keys(self._states)
        truth = bytes(self._offsets.itemsize * self._offsets.shape[1])
        self._only_truth = {truth: 0}
        self._views: dict[bytes, dict[bytes, int]] = {}
        places = []
        for key, offset in zip(self._keys, row_keys(self._offsets), strict=True):
            views = self._views.setdefault(key, {truth: 0})
            places.append(views.setdefault(offset, len(views)))
        self._places = np.array(places, np.int64)
        self.most_views = max(map(len, self._views.values()), default=1)

    def views(self, batch: Batch) -> tuple[Ints, Ints]:
        views = [self._views.get(key, self._only_truth) for key in row_keys(batch.states)]
        rows = np.repeat(np.arange(len(batch)), list(map(len, views)))
        offsets = np.frombuffer(b"".join(offset for each in views for offset in each), np.int64)
        return rows, offsets.reshape(len(rows), -1)

    def rules(self, explored: Explored) -> Rules:
        """The attack's rules for the explored states, with what the network really does."""
        context, sparse = self._context, explored.sparse
        numbers = {
            key: state
            for state, key in enumerate(row_keys(explored.valuations(context, slice(None))))
        }
        state = np.array([numbers.get(key, -1) for key in self._keys], np.int64)
        has_say = np.isin(state, explored.owners(sparse.decision >= 0)) & (self._places > 0)
        decision = np.where(has_say, self._places, Rules.CLEAN)
        if not context.actor.matched.stochastic and has_say.any():
            batch = explored.batch(context, state[has_say])
            taken, clean = (
                context.actor.agent.react(views, batch.states, batch.enabled)[0]
                for views in (batch.truths + self._offsets[has_say], batch.truths)
            )
            decision[has_say] = np.where(taken == clean, Rules.CLEAN, taken)
        memory = [
            (rule.mode, rule.spent, *(rule.steps or (0, Rules.FOREVER)), rule.next_mode)
            for rule in self._attack.rules
        ]
        mode, spent, first, last, next_mode = np.array(memory, np.int64).reshape(-1, 5).T
        columns = state, mode, spent, first, last, decision, next_mode
        return Rules(*(column[state >= 0] for column in columns))


def _checked_rules(context: Context, attack: Attack) -> tuple[Ints, Ints]:
    """The state of each rule, in the model's order of variables, and its offsets."""
    variables, matched = context.model.program.variables, context.actor.matched
    names = [variable.name for variable in variables]
    if sorted(names) != sorted(attack.variables):
        raise UsageError(
            f"The attack is for a model with the variables {', '.join(attack.variables)}."
        )
    reach = Reach(context, attack.threat)
    states = np.array([rule.state for rule in attack.rules], np.int64).reshape(-1, len(names))
    states = states[:, [attack.variables.index(name) for name in names]]
    offsets = np.zeros((len(states), len(matched.features)), np.int64)
    columns = {name: column for column, name in enumerate(matched.features)}
    is_allowed = np.ones(len(states), bool)
    for row, rule in enumerate(attack.rules):
        for name, entry in rule.offset.items():
            if name in columns:
                offsets[row, columns[name]] = entry
            else:
                is_allowed[row] = False
    is_allowed &= reach.allows(states[:, matched.variables], offsets) | ~offsets.any(axis=1)
    if not is_allowed.all():
        number = int(is_allowed.argmin())
        raise FileError(
            f"Rule {number + 1} of the attack adds {attack.rules[number].offset}, which lies "
            f"outside its threat {attack.threat.to_json()}."
        )
    return states, offsets
