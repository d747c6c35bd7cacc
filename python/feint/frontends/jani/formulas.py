"""The operators of JANI's properties, as the formulas and objectives of query.py."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from msgspec.structs import replace

from feint.frontends.jani import rewards
from feint.frontends.jani.arrays import Value
from feint.frontends.jani.composition import as_commands
from feint.frontends.jani.document import Misfit, shaped
from feint.frontends.jani.expressions import Compiler
from feint.frontends.jani.keys import check_keys
from feint.frontends.jani.moves import Team
from feint.frontends.jani.schema import Expectation, Interval, Temporal
from feint.frontends.jani.scopes import keys_read
from feint.frontends.jani.states import StateCompiler
from feint.ir import paths, query
from feint.ir.formulas import plain_until
from feint.ir.front_end import Compiled
from feint.ir.program import Type
from feint.ir.property_graph import PropertyGraph
from feint.ir.query import Formula, Threshold

_TEMPORAL = ("U", "W", "R", "F", "G", "X")
_OPTIMA = ("Pmin", "Pmax", "Emin", "Emax", "Smin", "Smax")
_CONNECTIVES = {"¬": "!", "∧": "&", "∨": "|", "⇒": "=>", "=": "=", "≠": "!=", "ite": "?"}
_SIDES = ("exp", "left", "right", "if", "then", "else")
_FILTERS: dict[str, Any] = {"∀": "forall", "∃": "exists", "values": "range"} | {
    name: name for name in ("min", "max", "sum", "avg", "count", "argmin", "argmax")
}


def sign_of(expression: Any) -> str:
    sign = expression.get("op") if isinstance(expression, dict) else None
    return sign if isinstance(sign, str) else ""


def is_path(expression: Any) -> bool:
    """Whether it has a temporal operator outside any Pmin, Pmax, ∀ or ∃."""
    stack = [expression]
    while stack:
        if (sign := sign_of(item := stack.pop())) in _TEMPORAL:
            return True
        if sign in _CONNECTIVES:
            stack += map(item.get, _SIDES)
    return False


class FormulaCompiler(StateCompiler):
    """For one property, `whole`. The value of each of its operators is a node of `results`."""

    def __init__(self, model: Compiled, whole: Any) -> None:
        super().__init__(model)
        self._whole, self._plain = whole, Compiler(self.graph)
        network, teams, named = model.native
        reads = [keys_read([each], self.scope.names) for each in _step_rewards(whole)]
        self._teams: list[Team] = rewards.teams_for(network, self._plain, teams, reads)
        program = model.program
        if any(new is not old for new, old in zip(self._teams, teams, strict=True)):
            program = replace(
                program,
                commands=as_commands(network, self._plain, self._teams),
                rewards=tuple(
                    rewards.structure(network, self._plain, self._teams, r) for r in named
                ),
            )
        self.results = PropertyGraph(self.graph, program)

    def unknown(self, sign: str, expression: dict[str, Any]) -> Value:
        if sign in _OPTIMA:
            measure = {"P": self._probability, "E": self._expected, "S": self._long_run}[sign[0]]
            optimum = query.Optimum(measure(expression), "min" if "min" in sign else "max")
            return self.results.node(optimum, Type.REAL)
        if sign in ("∀", "∃"):
            return self._quantified(sign, expression.get("exp"), expression)
        if sign == "filter":
            return self._filter(expression)
        if sign in _TEMPORAL:
            raise Misfit(expression, "A path formula needs Pmin, Pmax, ∀ or ∃ around it.")
        return super().unknown(sign, expression)

    def single(self, expression: Any, at: object) -> int:
        """A number or a truth value."""
        if not isinstance(node := self.value(expression, self.scope, at), int):
            raise Misfit(at, "Expected a number or a truth value, but got an array.")
        return node

    def _quantified(self, sign: str, written: Any, at: object) -> int:
        path = self._path(written, at)
        if sign == "∃":
            return self.results.node(query.Exists(path), Type.BOOL)
        violation = query.Exists(paths.connect(self.graph, "!", [path]))
        return self.graph.negation(self.results.node(violation, Type.BOOL))

    def _filter(self, written: dict[str, Any]) -> int:
        function, values = written.get("fun"), written.get("values")
        if not isinstance(function, str) or function not in _FILTERS:
            raise Misfit(written, f"A filter's 'fun' is one of: {', '.join(_FILTERS)}.")
        if function == "values" and written is not self._whole:
            raise Misfit(
                written, "The filter 'values' is supported only around an entire property."
            )
        if function in ("∀", "∃") and is_path(values):  # PlaJA leaves out the path quantifier.
            operand = self._quantified(function, values, written)
        else:
            operand = self.single(values, written)
        is_truth = self.graph.nodes[operand].type == Type.BOOL
        function = "∀" if function == "values" and is_truth else function
        if is_truth != (function in ("∀", "∃", "count")):
            wanted = "numbers" if is_truth else "truth values"
            raise Misfit(written, f"The filter '{function}' takes {wanted}.")
        states = self.holds(written.get("states"), written)
        of_starts = sign_of(written.get("states")) == "initial"
        return self.results.filter(_FILTERS[function], operand, states, of_starts)

    def _path(self, written: Any, at: object) -> Formula:
        if not is_path(written):
            return self.results.formula(self.holds(written, at))
        check_keys(written)
        if (sign := sign_of(written)) in _CONNECTIVES:
            keys = {"¬": _SIDES[:1], "ite": _SIDES[3:]}.get(sign, _SIDES[1:3])
            operands = [self._path(written.get(key), written) for key in keys]
            formula = paths.connect(self.graph, _CONNECTIVES[sign], operands)
        elif (shape := shaped(written, Temporal)).reward_bounds:
            raise Misfit(written, "A reward bound is supported only directly inside Pmin or Pmax.")
        else:
            formula = self._temporal(shape, shape.step_bounds, written)
        paths.check_size(formula)
        return formula

    def _temporal(self, shape: Temporal, steps: Interval | None, at: object) -> Formula:
        sides = [shape.left, shape.right] if shape.op in "UWR" else [shape.exp]
        first, last = 0, None
        for bound in self._thresholds(steps, Type.INT, at):
            if bound.relation[0] == ">":
                first = max(0, int(bound.value) + (bound.relation == ">"))
            else:
                last = int(bound.value) - (bound.relation == "<")
        if (last is not None and last < first) or (shape.op == "X" and steps):
            raise Misfit(at, "No step lies within these bounds.")
        operands = [self._path(side, at) for side in sides]
        return paths.temporal(self.graph, shape.op, operands, first, last)

    def _thresholds(self, bounds: Interval | None, type: Type, at: object) -> list[Threshold]:
        ends: list[tuple[Any, Any]] = []
        if bounds:
            ends.append((">" if bounds.lower_exclusive else ">=", bounds.lower))
            ends.append(("<" if bounds.upper_exclusive else "<=", bounds.upper))
        return [
            Threshold(relation, Fraction(self.constant(end, type, at)))
            for relation, end in ends
            if end is not None
        ]

    def _probability(self, written: dict[str, Any]) -> query.Objective:
        path: Any = written.get("exp")
        shape = shaped(path, Temporal) if sign_of(path) in _TEMPORAL else None
        if not (shape and shape.reward_bounds):
            return query.Probability(self._path(path, written))
        check_keys(path)
        if not (plain := plain_until(self._temporal(shape, None, path))):
            raise Misfit(path, "A reward bound is supported only on one U, F or G over states.")
        steps = self._thresholds(shape.step_bounds, Type.INT, path)
        limits = [(self.results.steps(), each) for each in steps]
        for bound in shape.reward_bounds:
            structure = self._structure(bound.exp, bound.accumulate, path)
            limits += [
                (structure, each) for each in self._thresholds(bound.bounds, Type.REAL, path)
            ]
        return query.RewardBounded(plain[0].left, plain[0].right, tuple(limits), plain[1])

    def _expected(self, written: dict[str, Any]) -> query.Objective:
        shape = shaped(written, Expectation)
        steps = shape.step_instant
        if steps is not None and (steps := self.constant(steps, Type.INT, written)) < 0:
            raise Misfit(written, f"A 'step-instant' can't be negative, but this one is {steps}.")
        if shape.reach is not None and steps is not None:
            raise Misfit(written, "'reach' and 'step-instant' are not supported together.")
        if not shape.accumulate:
            if steps is None:
                raise Misfit(written, "Without 'accumulate', only a 'step-instant' is supported.")
            return query.InstantReward(self._structure(shape.exp, ["exit"], written), steps)
        structure = self._structure(shape.exp, shape.accumulate, written)
        if shape.reach is not None:
            target = self.results.formula(self.holds(shape.reach, written))
            return query.ReachReward(structure, target)
        return (
            query.TotalReward(structure)
            if steps is None
            else query.CumulativeReward(structure, steps)
        )

    def _long_run(self, written: dict[str, Any]) -> query.Objective:
        shape = shaped(written, Expectation)
        if shape.reach is not None or shape.step_instant is not None:
            raise Misfit(written, f"{shape.op} takes neither 'reach' nor 'step-instant'.")
        if self.graph.nodes[node := self.single(shape.exp, written)].type == Type.BOOL:
            if set(shape.accumulate) - {"exit", "time"}:
                raise Misfit(written, "Only a number is earned on 'steps'. Make it one with 'ite'.")
            return query.SteadyState(self.results.formula(node))
        accumulate = shape.accumulate if "accumulate" in written else ["exit", "steps"]
        return query.LongRunReward(self._structure(shape.exp, accumulate, written))

    def _structure(self, expression: Any, accumulate: list[str], at: object) -> int:
        on_exit, on_steps = "exit" in accumulate, "steps" in accumulate
        if not (on_exit or on_steps) or set(accumulate) - {"exit", "steps", "time"}:
            raise Misfit(at, "This model has no time, so 'accumulate' takes 'steps' or 'exit'.")
        reward = rewards.Reward("", expression, self.scope.names, on_exit, on_steps, at)
        found = rewards.structure(self.network, self._plain, self._teams, reward)
        return self.results.structure(found.items)


def _step_rewards(expression: Any) -> Iterator[Any]:
    """The expressions within a property that may be earned on steps."""
    stack = [expression]
    while stack:
        if isinstance(item := stack.pop(), dict):
            accumulate = item.get("accumulate", ["steps"] * (sign_of(item) in ("Smin", "Smax")))
            if isinstance(accumulate, list) and "steps" in accumulate:
                yield item.get("exp")
            stack += item.values()
        elif isinstance(item, list):
            stack += item
