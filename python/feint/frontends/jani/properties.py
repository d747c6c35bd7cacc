"""Compiling JANI's own properties."""

from __future__ import annotations

from fractions import Fraction

from msgspec.structs import replace

from feint.frontends.jani import plaja, schema
from feint.frontends.jani.formulas import FormulaCompiler, is_path, sign_of
from feint.frontends.jani.keys import check_keys
from feint.ir.front_end import Compiled
from feint.ir.property_graph import Question
from feint.ir.query import BOTH, GOAL_ENDS_RUN, Direction, Nested, Optimum, Query, Threshold
from feint.ir.reward_sums import with_sums


def compile_property(
    model: Compiled, written: schema.Property, context: str, goal_ends_run: bool
) -> Query:
    compiler = FormulaCompiler(model, written.expression)
    text, start, agent = written.name, None, None
    if sign_of(written.expression) == "PA":
        objective, start = plaja.safety(compiler, written.expression, goal_ends_run)
        text += GOAL_ENDS_RUN * goal_ends_run
        question = Question(objective, ("max",), Threshold("<=", Fraction(0)))
    elif found := _one_operator(compiler, written, model.program.initial_condition is None):
        question, agent = found
    else:
        question = compiler.results.question(compiler.single(written.expression, written))
    program = compiler.results.program()
    if start is not None:
        program = replace(
            program, initial_condition=start.condition, has_extra_start=start.has_extra
        )
    query = Query(text, written.name, context, program, *question, agent=agent)
    return with_sums(query, compiler.graph)


def _one_operator(
    compiler: FormulaCompiler, written: schema.Property, has_one_start: bool
) -> tuple[Question, Direction | None] | None:
    """An operator in a filter over the initial states, as `verify` takes it, and its min or max."""
    inner, function = written.expression, "values"
    if sign_of(inner) == "filter":
        check_keys(inner)
        if sign_of(inner.get("states")) != "initial":
            return None
        inner, function = inner.get("values"), inner.get("fun")
    if is_path(inner):
        return None
    part = compiler.results.expression(compiler.single(inner, written))
    if isinstance(part, Nested) and function in ("values", "∀", *["∃"] * has_one_start):
        threatening: Direction = "max" if part.threshold.relation[0] == "<" else "min"
        return Question(part.objective, (threatening,), part.threshold), part.direction
    if isinstance(part, Optimum) and function in ("values", *BOTH, *["sum", "avg"] * has_one_start):
        over_starts = next((d for d in BOTH if d == function and not has_one_start), None)
        return Question(part.objective, BOTH, None, over_starts), part.direction
    return None
