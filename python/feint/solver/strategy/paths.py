"""Finds the likeliest run on which the attacker succeeds."""

from __future__ import annotations

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from feint import _core
from feint.solver.bounded.induction import Horizon
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.numbers import Bools, Indices
from feint.solver.unbounded.objectives import Reachability, RewardUntil

_WINS, _LOSES = 1, 2
_MAX_DEPTH = 10_000
_MAX_TRAILS = 20_000_000


class Path(Struct, frozen=True, eq=False):
    nodes: Indices
    choices: Indices
    loop: int | None = None
    unfinished: bool = False


def timed_path(
    horizon: Horizon, schedule: _core.Schedule, limit: int, counts: Bools
) -> Path | None:
    """The likeliest successful path. It ends in a node that `counts`, once it can't fail."""
    mdp, maximise = horizon.mdp, horizon.direction == "max"

    def endings(won: Bools, lost: Bools) -> NDArray[np.uint8]:
        wanted, unwanted = (won, lost) if maximise else (lost, won)
        return np.where(wanted, _WINS, (unwanted | mdp.frontier) * _LOSES).astype(np.uint8)

    early, late = (
        endings(phase.won, phase.lost) for phase in (horizon.phases[0], horizon.phases[-1])
    )
    turn = horizon.phases[-1].begin
    depth = min(horizon.steps, max(limit, _MAX_DEPTH))
    # The run must last for all steps under a reward, a maximised G or a minimised F.
    must_last = horizon.sums_rewards or maximise == horizon.negated
    if depth < horizon.steps:
        then = late if depth >= turn else early
        final = np.where(then, then, must_last * _WINS).astype(np.uint8)
    elif horizon.sums_rewards:
        final = np.full(mdp.graph.states, _WINS, np.uint8)
    else:
        final = np.where(horizon.final == maximise, _WINS, _LOSES).astype(np.uint8)
    fails = (early == _LOSES) | (late == _LOSES) | (final == _LOSES)
    if horizon.sums_rewards:
        assert mdp.reward is not None
        fails |= mdp.graph.has_any(mdp.reward != 0) | (horizon.final != 0)
    is_over = ~mdp.graph.kernel.may_reach(fails, mdp.graph.all_choices)
    is_over &= fails.any()  # If nothing can happen at all, show the whole run.
    for ending in (early, late, final):
        ending[(ending == _WINS) & ~counts] = _LOSES
        ending[(ending == 0) & is_over & counts & must_last] = _WINS
    found = mdp.graph.kernel.likeliest_timed_path(
        mdp.roots, schedule, early, turn, late, depth, final, _MAX_TRAILS // (depth + 1) + 1
    )
    if found is None:
        return None
    nodes, choices = (np.array(part, np.int64) for part in found)
    return Path(nodes, choices, unfinished=len(choices) == depth < horizon.steps)


def unbounded_path(task: Reachability | RewardUntil, counts: Bools) -> Path | None:
    """The likeliest successful path to a node that `counts`, in the task's original MDP."""
    mdp, graph = task.mdp, task.mdp.graph
    moving = graph.spread(~task.decided & ~mdp.frontier)
    leader, inside = graph.kernel.end_components(moving)
    circling, nowhere = leader >= 0, np.zeros(graph.states, np.bool_)
    if isinstance(task, RewardUntil):
        preferences = [(task.decided, nowhere), (nowhere, circling)]
        if task.direction == "max":
            preferences.reverse()
    elif task.recurrent is not None:
        preferences = [(task.goal & task.decided, task.recurrent & circling)]
    elif task.direction == "max":
        preferences = [(task.goal, nowhere)]
    else:
        preferences = [(task.blocked, circling)]
    counts = counts[mdp.state_of(np.arange(graph.states))]
    for ends, anchors in preferences:
        if stem := graph.kernel.likeliest_path(mdp.roots, (ends | anchors) & counts, moving):
            return _completed(mdp, *stem, anchors, inside)
    return None


def _completed(
    mdp: LabelledMdp, nodes: list[int], choices: list[int], anchors: Bools, inside: Bools
) -> Path:
    """With the likeliest cycle through the last node, if that is an anchor."""
    graph, loop = mdp.graph, None
    if anchors[nodes[-1]]:
        anchor = np.arange(graph.states) == nodes[-1]
        cycle = graph.kernel.likeliest_path(np.array(nodes[-1:]), anchor, inside, True)
        assert cycle is not None
        loop, nodes, choices = len(choices), nodes + cycle[0][1:], choices + cycle[1]
    elif mdp.state is not None:
        # The automaton's last move only read the state that decides the property.
        nodes, choices = nodes[:-1], choices[:-1]
    return Path(
        mdp.state_of(np.array(nodes, np.int64)), mdp.choice_of(np.array(choices, np.int64)), loop
    )
