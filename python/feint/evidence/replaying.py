"""The exact value of a saved attack: the solver follows its rules on the model of its views."""

from __future__ import annotations

from functools import partial

import numpy as np
from msgspec.structs import astuple, replace

from feint.agents.batch import Ints
from feint.agents.rows import row_keys
from feint.channels.listing import Listing
from feint.engine.explored import Explored
from feint.engine.explorer import Explorer
from feint.engine.scope import scope_of
from feint.engine.solving import Solved, in_fractions_if_needed, unknown
from feint.engine.tail import with_tail
from feint.evidence.audit import Audited, rules_of
from feint.ir.query import BOTH
from feint.solver.numbers import ranges
from feint.solver.problem import Rules, SparseModel
from feint.solver.strategy.evaluation import evaluate_rules
from feint.support.errors import FileError, LimitError


def replayed(audited: Audited) -> Solved:
    """In both directions, over what the attack leaves open."""
    solved = in_fractions_if_needed(audited.explorer, partial(_solve, audited))
    return solved.filtered(audited.query.filter)


def _solve(audited: Audited, explorer: Explorer) -> Solved:
    attack, objective = audited.channel.attack, audited.query.objective
    scope = (scope_of if attack.run else explorer.scope)(objective)
    known = audited.channel.in_order([move.state for move in attack.moves])
    explored = explorer.explore(scope, along=audited.run, only=known if attack.is_partial else None)
    try:
        with explorer.log.phase("solve"):
            rules, sizes = _rules(audited, explorer, explored)
            sparse = explored.sparse
            solutions = evaluate_rules(
                _priced(sparse, rules, sizes) if attack.cost == "size" else sparse,
                objective,
                rules,
                budget=attack.budget,
                watch=explorer.watch,
                method=explorer.method,
                exact=sparse.has_fractions,
            )
            solutions = {
                d: with_tail(s, explorer, explored, objective) for d, s in solutions.items()
            }
    except LimitError as error:
        explorer.log.note_unfinished("Solving", error)
        solutions = dict.fromkeys(BOTH, unknown(objective, (1, len(explored.sparse.initial))))
    return Solved(explored, solutions)


def _rules(audited: Audited, explorer: Explorer, explored: Explored) -> tuple[Rules, Ints]:
    """The rules for the explored states, with what the agent really does, and their sizes."""
    channel, listing = audited.channel, explorer.controller
    assert isinstance(listing, Listing)
    numbers = {key: state for state, key in enumerate(row_keys(explored.valuations()))}
    state = np.array([numbers.get(key, -1) for key in row_keys(channel.states)], np.int64)
    decision = np.full(len(state), Rules.CLEAN)
    is_bent = np.isin(state, explored.owners(explored.sparse.decision >= 0)) & (channel.places > 0)
    if is_bent.any():
        batch = explorer.batch(channel.states[is_bent])
        decision[is_bent] = listing.decisions(batch, channel.places[is_bent])
    columns = astuple(rules_of(channel.attack, state, decision))
    sizes = abs(channel.offsets).sum(axis=1).astype(np.int64)
    return Rules(*(column[state >= 0] for column in columns)), sizes[state >= 0]


def _priced(sparse: SparseModel, rules: Rules, sizes: Ints) -> SparseModel:
    """With the costs that the attack's own rules pay for their decisions."""
    cost = sparse.costly.astype(np.uint32)
    first, choices = ranges(sparse.first_choice, rules.state)
    row = np.repeat(np.arange(len(sizes)), np.diff(first))
    is_paid = sparse.costly[choices] & (sparse.decision[choices] == rules.decision[row])
    choices, paid = choices[is_paid], sizes[row[is_paid]]
    cost[choices] = paid
    if (cost[choices] != paid).any():
        raise FileError("Two rules of the attack pay differently for one action in one state.")
    return replace(sparse, cost=cost)
