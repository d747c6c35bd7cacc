"""What is left of a model when the attacker follows given rules, which are not trusted."""

from __future__ import annotations

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace
from numpy.typing import NDArray

from feint import _core
from feint.solver.labelled_mdp import LabelledMdp, check_budget
from feint.solver.numbers import Bools, Indices, ranges
from feint.solver.problem import UNCONTROLLED, Rules
from feint.support.errors import UsageError


class Induced(Struct, frozen=True, eq=False):
    mdp: LabelledMdp
    schedule: _core.Schedule | None
    """If the rules depend on the step: which of the MDP's choices are open when."""
    rule: Indices
    """The row of the rules, or -1, for each entry of the schedule; without one, for each node."""

    def rules_at(self, nodes: Indices, steps: Indices) -> Indices:
        """The row that applies in each of these nodes at its step, or -1."""
        if self.schedule is None:
            return self.rule[nodes]
        found = self.schedule.find(
            nodes.astype(np.int64, copy=False), steps.astype(np.int64, copy=False)
        )
        return np.append(self.rule, -1)[found]

    def open_at(self, step: int, rules: Rules) -> Bools:
        graph = self.mdp.graph
        if self.schedule is None:
            return graph.all_choices
        rows = self.rules_at(graph.all_states, np.full(graph.states, step))
        return self.mdp.open_under(np.append(rules.decision, Rules.CLEAN)[rows])


def induced_by(mdp: LabelledMdp, rules: Rules, budget: int | None) -> Induced:
    """Raises UsageError if the rules don't fit the model or the budget, or each other."""
    check_rows(rules, mdp.graph.states)
    decision, costly = _decisions(mdp, rules)
    if budget is not None:
        check_budget(budget)
        _refuse(costly & (rules.spent >= budget), f"attacks past the budget of {budget}")
        if mdp.cost is not None:
            return _by_size(mdp, replace(rules, decision=decision), budget)
    # To spend n, a run must pass n different rules, so rows with more spent are unreachable.
    rows = np.flatnonzero(rules.spent <= (0 if budget is None else len(decision)))
    if (rules.first_step == 0).all() and (rules.last_step >= Rules.FOREVER).all():
        return _stationary(mdp, rules, decision, rows, budget is not None)
    _refuse((rules.mode != 0) | (rules.next_mode != 0), "has a mode, though steps are counted")
    if budget is None:
        return _timed(mdp, rules, decision, rows, rules.state[rows])
    mdp = mdp.with_budget(min(budget, int(rules.spent[rows].max(initial=0)) + 1))
    node, is_met = _nodes(mdp, rules.state[rows], rules.spent[rows])
    return _timed(mdp, rules, decision, rows[is_met], node[is_met])


def _stationary(
    mdp: LabelledMdp, rules: Rules, decision: Indices, rows: Indices, counts: bool
) -> Induced:
    # Without the counts, NumPy would import its masked arrays, which is slow.
    modes, _ = np.unique(np.concatenate([[0], rules.mode, rules.next_mode]), return_counts=True)
    stride = len(decision) + 2
    memory, next_memory = (
        np.searchsorted(modes, [rules.mode, rules.next_mode]) * stride + rules.spent
    )
    rows = rows[np.lexsort((memory[rows], rules.state[rows]))]
    schedule = mdp.schedule(np.column_stack([rules.state, memory, memory, decision])[rows])
    product, memory, state = mdp.unfolded(
        lambda limits: mdp.graph.kernel.unfold_schedule(
            mdp.roots, schedule, next_memory[rows], counts, *limits
        )
    )
    rule = np.append(rows, -1)[schedule.find(state, memory)]
    return Induced(replace(product, costly=np.zeros_like(product.costly)), None, rule)


def _timed(
    mdp: LabelledMdp, rules: Rules, decision: Indices, rows: Indices, node: Indices
) -> Induced:
    last = np.minimum(rules.last_step[rows], Rules.FOREVER)
    entries = np.column_stack([node, rules.first_step[rows], last, decision[rows]])
    order = np.lexsort((entries[:, 1], node))
    return Induced(mdp, mdp.schedule(entries[order]), rows[order])


def _by_size(mdp: LabelledMdp, rules: Rules, budget: int) -> Induced:
    """On the product with what has been spent, the rules need no budget of their own."""
    assert mdp.cost is not None
    product = mdp.with_budget(min(budget, int(rules.spent.max(initial=0)) + int(mdp.cost.max())))
    node, is_met = _nodes(product, rules.state, rules.spent)
    rows = np.flatnonzero(is_met)
    met = Rules(*(column[rows] for column in astuple(rules)))
    induced = induced_by(
        product, replace(met, state=node[rows].astype(np.int64), spent=0 * met.spent), None
    )
    return replace(induced, rule=np.append(rows, -1)[induced.rule])


def _nodes(mdp: LabelledMdp, states: Indices, spent: Indices) -> tuple[Indices, Bools]:
    """The node of each state with that much spent, and whether there is one."""
    stride = int(mdp.spent.max()) + 2
    keys = mdp.state_of(np.arange(mdp.graph.states)).astype(np.int64) * stride + mdp.spent
    by_key, wanted = np.argsort(keys), states * stride + np.minimum(spent, stride - 1)
    node = by_key[np.minimum(np.searchsorted(keys[by_key], wanted), len(keys) - 1)]
    return node, keys[node] == wanted


def check_rows(rules: Rules, states: int) -> None:
    _refuse((rules.state < 0) | (rules.state >= states), "names no state of the model")
    counters = [rules.mode, rules.next_mode, rules.spent, rules.first_step]
    _refuse(np.minimum.reduce(counters) < 0, "has a negative mode, budget or step")
    _refuse(rules.first_step > np.minimum(rules.last_step, Rules.FOREVER), "ends before it begins")
    order = np.lexsort((rules.first_step, rules.spent, rules.mode, rules.state))
    situation = np.column_stack([rules.state, rules.mode, rules.spent])[order]
    overlaps = np.zeros(len(order), np.bool_)
    overlaps[order[1:]] = (situation[1:] == situation[:-1]).all(axis=1) & (
        rules.first_step[order[1:]] <= rules.last_step[order[:-1]]
    )
    _refuse(overlaps, "applies where another rule does")


def _decisions(mdp: LabelledMdp, rules: Rules) -> tuple[NDArray[np.int64], Bools]:
    """By row, the forced decision and whether it is costly. Where no policy acts, none is."""
    first, choices = ranges(mdp.graph.first_choice, rules.state)

    def any_choice(flags: Bools) -> Bools:
        return np.logical_or.reduceat(flags, first[:-1])

    offered = mdp.decision[choices]
    forces = (rules.decision != Rules.CLEAN) & any_choice(offered != UNCONTROLLED)
    matches = offered == np.repeat(rules.decision, np.diff(first))
    _refuse(forces & ~any_choice(matches), "forces a decision that its state does not have")
    costly = forces & any_choice(matches & mdp.costly[choices])
    return np.where(forces, rules.decision, Rules.CLEAN), costly


def _refuse(faulty: Bools, fault: str) -> None:
    if faulty.any():
        raise UsageError(f"Rule {int(faulty.argmax()) + 1} of the attack {fault}.")
