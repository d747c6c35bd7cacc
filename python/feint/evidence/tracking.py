"""How an attack follows the memory of a policy, in numbers of the attack's own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from feint.agents.batch import Ints
from feint.channels.attack import Attack, Move
from feint.engine.explored import Explored
from feint.engine.explorer import Explorer
from feint.engine.steps import decisions_of, named_offsets
from feint.ir.memory import in_order_met
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.problem import UNCONTROLLED, Rules


def with_moves(attack: Attack, explorer: Explorer, explored: Explored, rules: Rules) -> Attack:
    """With a move for each step that its runs can take, and its memories numbered by those."""
    sparse, owner = explored.sparse, explored.sparse.owner
    kinds = int(sparse.decision.max()) + 2
    is_open = ~sparse.costly | (explored.run is not None)
    is_open |= np.isin(owner * kinds + sparse.decision, rules.state * kinds + rules.decision)
    graph = LabelledMdp.of(sparse, None, method=explorer.method).graph
    is_met = graph.kernel.reachable(sparse.initial, is_open)
    # Where the bound of a partial attack rests on a state without a choice, that is listed too.
    is_listed = ~sparse.frontier[owner] if attack.is_partial else sparse.decision != UNCONTROLLED
    choices = np.flatnonzero(is_open & is_listed & is_met[owner])
    choices = choices[np.unique(owner[choices] * kinds + sparse.decision[choices], True)[1]]
    states = explored.valuations(owner[choices])
    then = explored.valuations(sparse.target[sparse.first_branch[choices]].astype(np.int64))[:, -1]
    offsets = named_offsets(explorer, explored, owner[choices], decisions_of(explored, choices))
    moves = map(Move, map(tuple, states.tolist()), offsets, then.tolist())
    met: Ints = np.concatenate([[0], then])
    numbers = dict(zip(met.tolist(), in_order_met(met).tolist(), strict=True))
    return replace(attack, moves=tuple(moves)).renumbered(numbers)
