"""Every reachable state of a model, with the policy's actions left open."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from feint import _core
from feint.model import formulas
from feint.model.query import Query
from feint.policies.matching import MatchedPolicy
from feint.solver.problem import UNCONTROLLED, SparseModel
from feint.support.errors import LimitError
from feint.training.episodes import Flags, Ints, competing, controlled_actions, first_enabled

MAX_STATES = 1_000_000


class FullModel:
    """Matrices have a row for each state and a column for each of the policy's actions."""

    def __init__(self, query: Query, matched: MatchedPolicy) -> None:
        program, actions = query.program, len(matched.actions)
        dynamics, controlled = _core.Dynamics(program), controlled_actions(program, matched)
        atoms = sorted(formulas.atoms(query.objective))
        structure = getattr(query.objective, "structure", None)
        rewards = [] if structure is None else [structure]
        built = _core.explore(
            dynamics, None, [], atoms, rewards, [], None, MAX_STATES, 1, False, False, _go_on
        )
        if built["was_cut_short"]:
            raise LimitError(
                f"{program.source} has more than {MAX_STATES:,} states, too many to plan on. "
                "Learn from a reward instead."
            )
        count = len(built["first_choice"]) - 1
        self.states: Ints = dynamics.unpack(built["keys"].reshape(count, -1))
        self.views: Ints = self.states[:, list(matched.variables)]
        self.owner = np.repeat(np.arange(count), np.diff(built["first_choice"]))
        """The state of each choice."""
        # The extra last entry serves the choices without a label, whose action is -1.
        position = np.full(len(program.actions) + 1, UNCONTROLLED, np.int32)
        position[controlled] = np.arange(actions)
        decision = position[built["action"]]
        self.sparse = SparseModel(
            built["first_choice"],
            built["first_branch"],
            built["target"],
            built["probability"],
            np.arange(built["initial_states"], dtype=np.uint32),
            np.zeros(count, bool),
            dict(zip(atoms, built["atoms"].reshape(count, -1).T.copy(), strict=True)),
            decision,
            decision != UNCONTROLLED,
            built["rewards"] if rewards else None,
        )
        self.transitions = csr_array(
            (built["probability"], built["target"], built["first_branch"]), (len(decision), count)
        )
        has_choice = np.zeros((count, actions + 1), bool)
        has_choice[self.owner, decision] = True
        self.enabled: Flags = has_choice[:, :actions]
        self.among = competing(self.enabled, matched.on_disabled)
        fallback = first_enabled(self.enabled, matched.actions)
        self.effect: Ints = np.where(self.enabled, np.arange(actions), fallback[:, None])
        """The action that is taken if this one wins; -1 where none is enabled."""

    def reachable(self, states: Ints, winners: Ints, is_decided: Flags) -> Flags:
        """Where a run can get to, if in each of `states` its entry of `winners` may win."""
        count, actions = self.enabled.shape
        is_open = np.zeros((count, actions + 1), bool)
        is_open[:, UNCONTROLLED] = True
        is_open[states, self.effect[states, winners]] = True
        is_open[is_decided] = False
        choices = np.flatnonzero(is_open[self.owner, self.sparse.decision])
        choice, target = self.transitions[choices].nonzero()
        # One more state, `count`, leads to all the initial ones.
        initial = self.sparse.initial
        source = np.append(self.owner[choices[choice]], np.full(len(initial), count))
        edges = (np.ones(len(source), bool), (source, np.append(target, initial)))
        graph = csr_array(edges, (count + 1, count + 1))
        reached = np.zeros(count + 1, bool)
        reached[breadth_first_order(graph, count, return_predecessors=False)] = True
        return reached[:count]


def _go_on(_states: int) -> bool:
    """Polling lets Ctrl-C through."""
    return False
