"""LTL on MDPs against Storm's own translation: the right language alone would not be enough."""

import random
import re

import numpy as np
import pytest
import stormpy
from msgspec.structs import replace

from feint.ir.query import And, Atom, Next, Not, Or, Probability, Until
from feint.solver.solve import solve
from feint.solver.storm.export import to_stormpy
from tests.solver.models import choice, make
from tests.solver.test_ltl import A, B, finally_, globally, random_formula

MOST_OPERATORS = 22
"""Beyond that many temporal ones, Storm's translation can run for hours."""


def storm_text(formula):
    """With the step bounds unrolled into X."""
    match formula:
        case Atom(node):
            return f'"p{node}"' if node >= 0 else "true"
        case Not(operand):
            return f"(!{storm_text(operand)})"
        case Next(operand):
            return f"(X {storm_text(operand)})"
        case And(operands) | Or(operands):
            joint = " & " if isinstance(formula, And) else " | "
            return f"({joint.join(map(storm_text, operands))})"
        case Until(left, right, 0, None):
            return f"({storm_text(left)} U {storm_text(right)})"
        case Until(_, right, 0, 0):
            return storm_text(right)
        case Until(left, right, first, last):
            later = And((left, Next(Until(left, right, max(first - 1, 0), last and last - 1))))
            return storm_text(later if first else Or((right, later)))


def labelled(states, truths):
    size = len(states)
    atoms = {-1: np.ones(size, bool), **dict(enumerate(np.array(truths, bool)))}
    return replace(make(states, initial=range(size)), atoms=atoms)


def random_model(rng):
    """Runs drift towards later states, in blocks, so that many values lie inside (0, 1)."""
    size, block = rng.randint(4, 9), rng.randint(1, 3)

    def draw(state):
        start = state - state % block
        pool = range(start, size if start < size / 2 else min(start + block, size))
        targets = rng.sample(pool, min(len(pool), rng.choice([1, 2, 2, 3])))
        return choice({target: f"1/{len(targets)}" for target in targets})

    states = [[draw(state) for _ in range(rng.choice([1, 1, 2]))] for state in range(size)]
    return labelled(states, [[rng.random() < 0.5 for _ in states] for _ in range(3)])


def check_against_storm(seed, largest=7):
    """Returns whether some value was strictly between 0 and 1."""
    rng = random.Random(seed)
    formula, model = random_formula(rng, rng.randint(3, largest)), random_model(rng)
    if len(re.findall("[XU]", storm_text(formula))) > MOST_OPERATORS:
        return False
    theirs = to_stormpy(
        model,
        labels={f"p{node}": model.atoms[node] for node in range(3)},
        rewards={},
        actions=[],
        choice_action=np.full(len(model.decision), -1),
        variables=[],
        valuations=np.empty((model.states, 0)),
    )
    inside = False
    for direction in ("min", "max"):
        # Storm wants a temporal operator in a path formula.
        query = stormpy.parse_property(f"P{direction}=? [ {storm_text(formula)} & (F true) ]")
        expected = np.array(stormpy.model_checking(theirs, query).get_value_vector())
        found = solve(model, Probability(formula), direction).value[0]
        assert found == pytest.approx(expected, abs=3e-6), (seed, direction, formula)
        inside |= ((expected > 0.01) & (expected < 0.99)).any()
    return inside


def test_random_formulas_have_storms_probabilities(seed):
    telling = sum(check_against_storm(each) for each in range(seed, seed + 100))
    assert seed or telling > 30  # With a fresh seed, there may be fewer by chance.


@pytest.mark.parametrize(
    "formula",
    [
        globally(finally_(Or((And((A, Next(A))), And((B, Next(B))))))),
        finally_(globally(Or((Next(A), Next(B))))),
        And((globally(finally_(A)), globally(Or((finally_(B), Next(A)))))),
        Or((finally_(globally(A)), And((Next(A), globally(finally_(B)))), Next(B))),
    ],
)
def test_the_automaton_need_not_foresee_a_coin(formula):
    toss = [choice({0: "1/2", 1: "1/2"})]
    model = labelled([toss, toss], [[True, False], [False, True]])
    assert solve(model, Probability(formula), "max").value.tolist() == [[1, 1]]
    assert solve(model, Probability(Not(formula)), "min").value.tolist() == [[0, 0]]
