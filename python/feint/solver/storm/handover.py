"""The hand-over to Storm."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import stormpy
import stormpy.developer

from feint.solver.graph import Graph
from feint.solver.numbers import Bools, Floats, Numbers
from feint.solver.storm.background import in_background

# Storm reads a chunk of numbers with the GIL held.
_CHUNK = 2**17

# Storm would write its log to stdout.
stormpy.developer.set_log_level(stormpy.developer.LogLevel.OFF)


class StormModel:
    """A copy of a graph in Storm. Targets must ascend, and each choice sum to one."""

    def __init__(self, graph: Graph, labels: Mapping[str, Bools], reward: Numbers | None) -> None:
        self._watch = graph.watch
        number = stormpy.Rational if graph.exact else float
        labeling = stormpy.models.StateLabeling(graph.states)
        for name, states in {"init": np.arange(graph.states) == 0, **labels}.items():
            labeling.add_label(name)
            members = _sequence(np.flatnonzero(states))
            labeling.set_states(name, stormpy.datastructures.BitVector(graph.states, members))
        rewards = {}
        if reward is not None:
            rewards[""] = stormpy.models.SparseRewardModel[number](None, _sequence(reward))
        parts = stormpy.models.SparseModelComponents[number](
            _matrix(graph, number), labeling, rewards
        )
        self._watch.check()
        self._model = stormpy.models.SparseMdp[number](parts)

    def values(self, query: str, precision: float = 1e-9) -> Floats:
        """By Storm's default sound method, to a relative precision."""
        return np.array(self._check(query, _sound(precision)).get_value_vector())

    def bounds(self, query: str, precision: float, iterations: int | None = None) -> Floats:
        """A row of lower and one of upper bounds, by interval iteration. Rounding can stall that,
        but it misleads the default method, which takes a slow rise for the end."""
        environment = _sound(precision)
        solver = environment.solver().min_max()
        solver.method = stormpy.environments.MinMaxMethod.INTERVAL_ITERATION
        if iterations is not None:
            solver.maximal_number_of_iterations = iterations
        result = self._check(query, environment)
        bounds = np.repeat([[0.0], [np.inf]], self._model.nr_states, axis=1)
        if result.has_lower_bounds() and result.has_upper_bounds():
            bounds[0] = result.get_lower_bound_vector()
            bounds[1] = result.get_upper_bound_vector()
        return bounds

    def fractions(self, query: str) -> Numbers:
        """The finite values of an exact model."""
        values = []
        for value in self._check(query, stormpy.environments.exact()).get_value_vector():
            self._watch.check()
            values.append(Fraction(_whole(str(value.numerator)), _whole(str(value.denominator))))
        return np.array(values, object)

    def _check(self, query: str, environment: Any) -> Any:
        formula = _parsed(query)
        return in_background(
            lambda: stormpy.model_checking(self._model, formula, environment=environment),
            self._watch,
        )


@lru_cache
def _parsed(query: str) -> Any:
    return stormpy.parse_property(query)


def _sound(precision: float) -> Any:
    environment = stormpy.environments.sound()
    solver = environment.solver().min_max()
    solver.precision = stormpy.Rational(precision)
    solver.relative_termination_criterion = True
    return environment


def _matrix(graph: Graph, number: type) -> Any:
    builder = stormpy.datastructures.SparseMatrixBuilder[number](
        rows=graph.choices,
        columns=graph.states,
        entries=len(graph.target),
        has_custom_row_grouping=True,
        row_groups=graph.states,
    )
    weights = graph.probability if graph.fractions is None else graph.fractions
    by_state = graph.first_branch[graph.first_choice]
    cuts = np.searchsorted(by_state, np.arange(0, len(weights), _CHUNK))
    for first, last in pairwise(np.unique([*cuts, graph.states])):
        graph.watch.check()
        groups = graph.first_choice[first : last + 1]
        lengths = np.diff(graph.first_branch[groups[0] : groups[-1] + 1])
        branches = slice(by_state[first], by_state[last])
        builder.add_next_values(
            _sequence(np.repeat(np.arange(groups[0], groups[-1]), lengths)),
            _sequence(graph.target[branches]),
            _sequence(weights[branches]),
            _sequence(groups[:-1]),
        )
    return builder.build()


def _sequence(numbers: Numbers) -> Any:
    if numbers.dtype != object:
        return np.ascontiguousarray(numbers).data
    rationals = {number: _rational(number) for number in set(numbers)}
    return [rationals[number] for number in numbers]


# Python refuses to convert long integers to and from text, and decimals are exempt.
def _whole(digits: str) -> int:
    return int(Decimal(digits))


def _rational(number: Fraction | int) -> Any:
    return stormpy.Rational(f"{Decimal(number.numerator)}/{Decimal(number.denominator)}")
