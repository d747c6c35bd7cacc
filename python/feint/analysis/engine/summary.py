"""The fields of a Result that follow from judged values."""

from __future__ import annotations

from typing import Any

import numpy as np

from feint.analysis.engine.context import Context
from feint.analysis.engine.precision import Judged
from feint.analysis.engine.verdict import miss_probability
from feint.model.query import Query

_ROBUST = {"robust": True, "not robust": False}


def describe(context: Context, query: Query, judged: Judged) -> dict[str, Any]:
    """Call this last, as it includes the notes and the times."""
    fields: dict[str, Any] = {
        "property": query.text,
        "name": query.name,
        "clean": judged.clean.values(query.directions),
        "verdict": judged.verdict,
        "robust": _ROBUST.get(judged.verdict or ""),
        "complete": judged.complete and judged.verdict != "undecided",
        "miss_probability": miss_probability(judged.attacked or judged.clean),
    }
    if judged.attacked is not None and judged.impact is not None:
        effect = judged.impact.effect(judged.attacked, query.directions)
        fields |= {
            "attacked": effect.values,
            "impact": effect.impact,
            "impact_bounds": effect.impact_bounds,
            "direction": judged.impact.direction,
        }
        explain_impact(context, judged)
    return fields | context.summary()


def explain_impact(context: Context, judged: Judged) -> None:
    clean = judged.clean
    if clean.has_ties:
        context.note(
            "Within the tie tolerance the clean run may go several ways. The impact is measured "
            "from the most favourable of them, so that it holds on every machine."
        )
        return
    sparse = clean.explored.sparse
    if len(sparse.decision) == sparse.states:
        return
    values = [solution.value for solution in clean.solutions.values()]
    if len(values) == 1 or not np.allclose(values[0], values[1], rtol=1e-6, atol=1e-6):
        context.note(
            "The model leaves choices open that the policy does not control. The impact compares "
            "the worst environment under attack with the worst environment without it."
        )
