"""The attacks that follow a fixed recipe: FGSM, and the strategically timed attack."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from feint import _core
from feint.analysis.engine.context import Context
from feint.explore import controllers as steering
from feint.explore.controllers import Access, Batch, Recipe
from feint.support.errors import UsageError
from feint.threats.perturbations import Ints, Reach

_MAX_REMEMBERED_GRADIENTS = 2_000_000


def fgsm(context: Context, reach: Reach) -> Recipe:
    matched = context.actor.matched
    matched.require_gradient(name for name, epsilon in reach.epsilons.items() if epsilon)
    may_skip = (
        context.uses("view-skipping") and matched.on_disabled != "error" and not matched.stochastic
    )

    def recipe(batch: Batch) -> tuple[Ints, Ints]:
        offsets = np.zeros_like(batch.truths)
        open_rows = batch.enabled.sum(axis=1) > (1 if may_skip else 0)
        if open_rows.any() and reach.radii.any():
            # J is minus the top score, so the attack steps against the score's gradient.
            offsets[open_rows] = -_gradient_signs(context, batch[open_rows]) * reach.radii
        return np.arange(len(batch)), reach.clipped(batch.truths, offsets)

    return recipe


def _gradient_signs(context: Context, batch: Batch) -> NDArray[np.int8]:
    actor, actions = context.actor, steering.top_actions(context, batch)

    def compute(rows: slice | list[int]) -> NDArray[np.int8]:
        return np.asarray(np.sign(actor.gradient(batch.truths[rows], actions[rows])), np.int8)

    known = actor.gradient_signs
    if known is None:
        return compute(slice(None))
    if len(known) > _MAX_REMEMBERED_GRADIENTS:
        known.clear()
    keys = row_keys(np.column_stack([batch.truths, actions]))
    if new := {key: row for row, key in enumerate(keys) if key not in known}:
        known.update(zip(new, row_keys(compute(list(new.values()))), strict=True))
    return np.frombuffer(b"".join(map(known.__getitem__, keys)), np.int8).reshape(len(keys), -1)


def row_keys(matrix: NDArray[np.integer]) -> list[bytes]:
    """Each row as a key for a dict."""
    rows = np.ascontiguousarray(matrix)
    keys: list[bytes] = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel().tolist()
    return keys


def timed(context: Context, reach: Reach, beta: float) -> Recipe:
    matched = context.actor.matched
    worst_offsets = _against_stochastic if matched.stochastic else _against_deterministic
    worst = worst_offsets(context, reach)

    def recipe(batch: Batch) -> tuple[Ints, Ints]:
        scores = steering.competing_scores(context, batch)
        shares = steering.softmax(scores, matched.temperature)
        competes = batch.enabled if matched.on_disabled == "mask" else True
        cares = shares.max(axis=1) - shares.min(axis=1, where=competes, initial=1) >= beta
        offsets = np.zeros_like(batch.truths)
        if cares.any():
            offsets[cares] = worst(batch[cares])[1]
        return np.arange(len(batch)), offsets

    return recipe


def _least_preferred(context: Context, batch: Batch, candidates: NDArray[np.bool_]) -> Ints:
    """A tie for the top goes to the lowest index, so a tie for the bottom goes to the highest."""
    scores = np.minimum(steering.competing_scores(context, batch), np.finfo(float).max)
    backwards = np.where(candidates, scores, np.inf)[:, ::-1]
    return np.asarray(scores.shape[1] - 1 - backwards.argmin(axis=1))


def _against_deterministic(context: Context, reach: Reach) -> Recipe:
    if context.tie_tolerance:
        raise UsageError("A timed attack needs one action for each view: drop --tie-tolerance.")
    attacker = steering.enumerating_attacker(context, reach)
    agent, poll = context.actor.agent, context.must_stop_exploring

    def recipe(batch: Batch) -> tuple[Ints, Ints]:
        forcible = attacker.decide(batch.states, batch.enabled, poll) != Access.CLOSED
        wanted = _least_preferred(context, batch, forcible)
        return np.arange(len(batch)), _core.smallest_offsets(
            agent, reach.neighbourhood, batch.states, batch.enabled, wanted, None, poll
        )

    return recipe


def _against_stochastic(context: Context, reach: Reach) -> Recipe:
    """The smallest view that makes the least preferred action likeliest."""
    views = steering.all_views(reach)

    def recipe(batch: Batch) -> tuple[Ints, Ints]:
        rows, offsets = views(batch)
        wanted = _least_preferred(context, batch, batch.enabled)
        weights = steering.action_weights(context, batch[rows], offsets)
        order = np.lexsort((-weights[np.arange(len(rows)), wanted[rows]], rows))
        own = np.arange(len(batch))
        return own, offsets[order[np.searchsorted(rows, own)]]

    return recipe
