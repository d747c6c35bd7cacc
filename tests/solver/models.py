"""Small sparse models, written by hand or drawn at random."""

import random
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st
from msgspec.structs import replace

from feint.ir.query import (
    And,
    Atom,
    CumulativeReward,
    Next,
    Not,
    Or,
    Probability,
    ReachReward,
    Until,
)
from feint.solver.problem import UNCONTROLLED, Fractions, Rules, SparseModel

TRUE, A, B = Atom(0), Atom(1), Atom(2)
DIRECTIONS = ("min", "max")


def eventually(goal, last=None):
    return Until(TRUE, goal, 0, last)


def always(safe, last=None):
    return Not(eventually(Not(safe), last))


def choice(branches, decision=0, reward=0):
    """Decision 0 is the clean one. A number in place of the branches is a sure move."""
    return ({branches: 1} if isinstance(branches, int) else branches), decision, reward


def _fractions(numbers):
    pairs = np.array([Fraction(number).as_integer_ratio() for number in numbers], np.int64)
    return Fractions(pairs[:, 0], pairs[:, 1])


def make(states, a=(), b=(), initial=(0,), frontier=()):
    choices = [row for state in states for row in state]
    branches = [branch for row in choices for branch in sorted(row[0].items())]
    decision = np.array([row[1] for row in choices], np.int32)

    def members(chosen):
        return np.isin(np.arange(len(states)), list(chosen))

    return SparseModel(
        first_choice=np.cumsum([0, *map(len, states)]),
        first_branch=np.cumsum([0, *(len(row[0]) for row in choices)]),
        target=np.array([target for target, _ in branches], np.uint32),
        probability=np.array([float(Fraction(weight)) for _, weight in branches]),
        initial=np.array(initial, np.uint32),
        frontier=members(frontier),
        atoms={0: members(range(len(states))), 1: members(a), 2: members(b)},
        decision=decision,
        costly=decision > 0,
        reward=np.array([float(Fraction(row[2])) for row in choices]),
        exact_probability=_fractions(weight for _, weight in branches),
        exact_reward=_fractions(row[2] for row in choices),
    )


def rules(*rows):
    """Rows of state, mode, spent, first step, last step, decision and next mode."""
    return Rules(*np.array(rows, np.int64).reshape(-1, 7).T)


def slow_chain(n):
    """The chain of Haddad and Monmege. From n, it ends in 0 rather than 2n with chance 7/10."""
    states = [[choice({x + (1 if x > n else -1): "1/2", n: "1/2"})] for x in range(2 * n + 1)]
    states[0], states[2 * n] = [choice(0)], [choice(2 * n)]
    states[n] = [choice({n - 1: "7/10", n + 1: "3/10"})]
    return states


def random_states(rng, size, rewards):
    def draw(decision):
        targets = rng.sample(range(size), rng.choice([1, 1, 2, 2, 3]))
        weights = [rng.choice([1, 1, 2, 7]) for _ in targets]
        branches = {t: Fraction(w, sum(weights)) for t, w in zip(targets, weights, strict=True)}
        return choice(branches, decision, rng.choice(rewards))

    shapes = [[0], [0, 1], [0, 1], [1, 0, 2], [0, UNCONTROLLED, 1], [0, 1, 1], [UNCONTROLLED]]
    states = [[draw(decision) for decision in rng.choice(shapes)] for _ in range(size)]
    for sink in range(size - rng.choice([0, 1, 2, 2]), size):
        states[sink] = [choice(sink, UNCONTROLLED, rng.choice(rewards))]
    return states


def random_models(seed):
    """A model, and the same with some states turned into a frontier."""
    rng = random.Random(seed)
    size = rng.randint(3, 6)
    rewards = rng.choice([[0, 0, 1, "5/2"], [0, 0, -1, -3], [0, -1, 1, 2, "7/3"], [-1, 2, 3]])
    states = random_states(rng, size, rewards)
    labels = {
        "a": [state for state in range(size) if rng.random() < 0.7],
        "b": [size - 1, *(state for state in range(size) if rng.random() < 0.1)],
        "initial": sorted({0, rng.randrange(size)}),
    }
    hidden = rng.sample(range(size), 1)
    cut = [[choice(s, UNCONTROLLED)] if s in hidden else rows for s, rows in enumerate(states)]
    whole, partial = make(states, **labels), make(cut, frontier=hidden, **labels)
    return whole, replace(partial, nonnegative_rewards=bool(whole.reward.min() >= 0))


SEEDS = st.integers(0, 10**9)
UNBOUNDED = [
    Probability(eventually(B)),
    Probability(Until(A, B)),
    Probability(always(A)),
    ReachReward(0, B),
]
BOUNDED = [
    Probability(eventually(B, 0)),
    Probability(Until(A, B, 0, 4)),
    Probability(Until(A, B, 2, 5)),
    Probability(Not(Until(TRUE, B, 3, 3))),
    Probability(always(A, 7)),
    CumulativeReward(0, 0),
    CumulativeReward(0, 6),
]
LTL = [
    Probability(A),
    Probability(Next(Next(B))),
    Probability(Until(A, B, 2)),
    Probability(always(eventually(Not(A)))),
    Probability(eventually(always(A))),
    Probability(And((eventually(B), eventually(Not(A), 3)))),
    Probability(Or((always(A), And((always(eventually(A)), always(eventually(Not(A)))))))),
]
OBJECTIVES = UNBOUNDED + BOUNDED + LTL
