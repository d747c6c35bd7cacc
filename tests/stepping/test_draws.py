"""Each kind of draw has its probabilities, and its results the types of the real ones."""

# ruff: noqa: E501 (each environment is one line of a table)

import math
import random
from fractions import Fraction as F

import pytest
import torch
from scipy import stats

from feint.support.errors import ModelError
from tests.stepping.worlds import Stepper, chances, world

HALVES, THIRDS = {0: F(1, 2), 1: F(1, 2)}, dict.fromkeys(range(3), F(1, 3))
PAIRS = {(a, b): F(1, 6) for a in range(3) for b in range(3) if a != b}
UNEVEN = {0: F(1, 10), 1: F(1, 5), 2: F(7, 10)}
TWO_COINS = {0: F(1, 4), 1: F(1, 2), 2: F(1, 4)}
EXACT = {
    "rng.integers(3)": THIRDS,
    "rng.integers(0, 2, endpoint=True, dtype=np.uint8)": THIRDS,
    "rng.integers(0, [1, 2])": {(0, 0): F(1, 2), (0, 1): F(1, 2)},
    "rng.integers(2, size=(2, 1)).sum()": TWO_COINS,
    "rng.choice(3, p=[0.1, 0.2, 0.7])": UNEVEN,
    "rng.choice([5, 5, 7])": {5: F(2, 3), 7: F(1, 3)},
    "rng.choice([(0, 1), (1, 0)])": {(0, 1): F(1, 2), (1, 0): F(1, 2)},
    "rng.choice(3, 2, replace=False)": PAIRS,
    "rng.choice(3, 2, False, [0.5, 0.25, 0.25])[1]": THIRDS,
    "rng.choice([0, 0, 1], 2, False, [0.25, 0.5, 0.25])[1]": {0: F(2, 3), 1: F(1, 3)},
    "rng.permutation(3)[:2]": PAIRS,
    "rng.permutation([[0, 1, 2]], axis=1)[0, :2]": PAIRS,
    "rng.binomial(2, 0.5)": TWO_COINS,
    "rng.binomial([1, 1], 0.5).sum()": TWO_COINS,
    "rng.hypergeometric(2, 2, 2)": {0: F(1, 6), 1: F(2, 3), 2: F(1, 6)},
    "rng.multinomial(2, [0.5, 0.25, 0.25])[0]": TWO_COINS,
    "rng.random() < 1 / 3": {True: F(1, 3), False: F(2, 3)},
    "np.float64(0.5) > rng.random()": HALVES,
    "(0.1 < (u := rng.random())) + (u >= 0.1 + 0.2)": UNEVEN,
    "(rng.random(2) < 0.5).sum()": TWO_COINS,
    "(rng.random(2) < np.array([0, 0.5])).sum()": HALVES,
    "np.argmax(np.cumsum([0.1, 0.2, 0.7]) > rng.random())": UNEVEN,
    "np.argmax(np.cumsum([1 / 60] * 60) > rng.random()) // 20": THIRDS,
    "np.searchsorted([0.1, 0.3], rng.random())": UNEVEN,
    "np.digitize(rng.random(), [0.1, 0.3])": UNEVEN,
    "int(rng.random() * 3)": THIRDS,
    "int(rng.uniform(-2, 2))": {-1: F(1, 4), 0: F(1, 2), 1: F(1, 4)},
    "math.ceil(1 - rng.uniform(0, 2))": HALVES,
    "round(rng.uniform(0, 2))": TWO_COINS,
    "round(rng.uniform(0, 0.2), 1) * 10": TWO_COINS,
    "np.round(rng.uniform(-1, 1)) + 1": TWO_COINS,
    "np.floor(rng.uniform(0, 2, 2)).sum()": TWO_COINS,
    "(rng.random(2) * [2, 2]).astype(int).sum()": TWO_COINS,
    "rng.uniform(0, 6) // 2": THIRDS,
    "int(np.clip(rng.uniform(-1, 3), 0, 1))": HALVES,
    "int(max(0, min(1, rng.uniform(-1, 3))))": HALVES,
    "abs(rng.uniform(-2, 2)) < 1": HALVES,
    "(np.sign(rng.uniform(-1, 1)) + 1) // 2": HALVES,
    "gym.spaces.Discrete(3).sample()": THIRDS,
    "self.action_space.sample()": HALVES,
    "gym.spaces.MultiDiscrete([2, 2]).sample().sum()": TWO_COINS,
    "np.random.randint(3)": THIRDS,
    "np.random.choice(3, 2, replace=False)": PAIRS,
    "np.random.rand() > 0.5": HALVES,
    "np.random.default_rng().integers(3)": THIRDS,
    "np.random.RandomState(None).randint(3)": THIRDS,
    "random.randint(0, 2)": THIRDS,
    "random.randrange(4, -1, -2) // 2": THIRDS,
    "random.choice([0, 1, 1, 2])": TWO_COINS,
    "random.choices(range(3), [1, 2, 7])[0]": UNEVEN,
    "random.choices(range(3), cum_weights=[1, 3, 10])[0]": UNEVEN,
    "random.sample(range(3), 2)": PAIRS,
    "random.Random().uniform(1, 3) > 2": HALVES,
    "np.random.default_rng(7).integers(1)": {0: 1},
}
INEXACT = {
    "rng.poisson(1.5)": stats.poisson(1.5).pmf,
    "np.random.poisson([0.2, 0.1]).sum()": stats.poisson(0.3).pmf,
    "rng.geometric(0.7)": stats.geom(0.7).pmf,
    "rng.negative_binomial(2, 0.8)": stats.nbinom(2, 0.8).pmf,
    "rng.binomial(300, 0.01)": stats.binom(300, 0.01).pmf,
    "round(rng.normal(1, 0.8))": lambda k: (
        stats.norm.cdf(k + 0.5, 1, 0.8) - stats.norm.cdf(k - 0.5, 1, 0.8)
    ),
    "np.rint(rng.normal(size=1))[0]": lambda k: stats.norm.cdf(k + 0.5) - stats.norm.cdf(k - 0.5),
    "math.floor(random.gauss(0, 1))": lambda k: stats.norm.cdf(k + 1) - stats.norm.cdf(k),
    "int(rng.exponential(0.5))": lambda k: math.exp(-2 * k) - math.exp(-2 * k - 2),
    "int(3 * rng.beta(2, 1))": lambda k: ((k + 1) ** 2 - k**2) / 9,
    "__import__('scipy.stats').stats.poisson.rvs(1, random_state=rng)": stats.poisson(1).pmf,
}
LOOPS = {
    "while (x := rng.integers(4)) == 3: pass": THIRDS,
    "x = 3\nwhile x == 3:\n  x = rng.integers(4)": THIRDS,
    "while True:\n  self.x = x = rng.integers(6)\n  if x > 2: continue\n  break": THIRDS,
    "while True:\n  try: x = [0, 1, 2][rng.integers(5)]; break\n  except: pass": THIRDS,
    "while abs(u := rng.uniform(-1, 9)) > 1: pass\nx = u > 0": HALVES,
    "x = []\nwhile len(x) < 2:\n  if (k := random.randrange(3)) not in x: x.append(k)": PAIRS,
    "x = []\nfor _ in 'ab':\n  while (k := random.randrange(3)) in x: pass\n  x += [k]": PAIRS,
    "for _ in range(30):\n  if (x := rng.integers(4)) == 0: break\nx = x == 0": {
        True: 1 - F(3, 4) ** 30,
        False: F(3, 4) ** 30,
    },
    "for _ in range(24): x += int(rng.integers(2))\nx = x == 0": {
        True: F(1, 2**24),
        False: 1 - F(1, 2**24),
    },
    # The rounds of these differ only in what Python keeps on its stack.
    "for _ in [0] * 25:\n  if x := rng.random() < 0.5: break": {
        True: 1 - F(1, 2**25),
        False: F(1, 2**25),
    },
    "def turn(box):\n  while rng.random() < 0.5:\n    if box: box.pop().append(1)\n"
    "x = len([held := [], turn([held])][0])": HALVES,
}
REFUSED = {
    "x = rng.random()": "real number",
    "bool(self.last); self.last = rng.normal(); return 0, 0, False, False, {}": "real number",
    "x = float(rng.random()) < 0.5": "real number",
    "x = rng.random() < rng.random()": "real number",
    "x = np.exp(rng.normal()) > 1": "real number",
    "reward = rng.normal()": "real number",
    "try: x = math.sin(rng.random()) > 0\nexcept: pass": "real number",
    "x = rng.dirichlet([1, 1])[0] > 0.5": "dirichlet",
    "x = rng.permutation(52)[0]": "more than 200,000 outcomes",
    "x = rng.integers(2**31)": "more than 200,000 outcomes",
    "random.seed(1); x = random.randrange(2)": "seed of its own",
    "x = random.Random(1).randrange(2)": "seed of its own",
    "x = copy.deepcopy(rng).integers(2)": "copies a random generator",
    "x = copy.deepcopy([rng.integers])[0](2)": "copies a random generator",
    "x = copy.deepcopy([random.randrange])[0](2)": "copies a random generator",
    "x = np.random.Generator(np.random.PCG64()).integers(2)": "can't control",
    "x = random.SystemRandom().randrange(2)": "can't control",
    "import torch; torch.Generator().seed()": "can't control",
    "import scipy.stats as s; x = s.rv_discrete(values=([0, 1], [0.5, 0.5])).rvs(random_state=rng)": "real number",
    "x = time.time() > 0": "reads the clock",
    "import datetime; x = datetime.datetime.now().year > 0": "reads the clock",
    "import uuid; x = uuid.uuid4().int % 2": "can't control",
}
SEEDED = "np.random.default_rng(1)"
AGREE = "x = int(self.p.random() < 0.5) ^ int(self.q.random() < 0.5)"
TWINS = {
    "one seed": {"init": f"self.p, self.q = {SEEDED}, {SEEDED}"},
    "a copy": {"init": "self.p = random.Random(); self.q = copy.copy(self.p)"},
    "one is ahead": {"init": f"self.p, self.q = {SEEDED}, {SEEDED}; self.p.random(9)"},
    "two libraries": {"init": "self.p, self.q = random.Random(5), np.random.RandomState([5])"},
    "the global one": {"init": "self.p = random; self.q = random.Random(); self.q.setstate(random.getstate())"},
    "in a list": {"init": f"self.all = [{SEEDED}, {SEEDED}]", "reset": "self.p, self.q = self.all"},
    "handed on": {"init": f"self.p, self.r = {SEEDED}, {SEEDED}", "reset": "self.q = np.random.default_rng(self.r)"},
    "by its method": {"init": f"self.p, self.f = {SEEDED}, {SEEDED}.random", "step": "x = int(self.p.random() < 0.5) ^ int(self.f() < 0.5)"},
}  # fmt: skip
NO_TWINS = {
    "two seeds": {"init": f"self.p, self.q = {SEEDED}, np.random.default_rng(2)"},
    "two names": {"init": f"self.p = self.q = {SEEDED}"},
    "one source": {"init": f"self.p = {SEEDED}; self.q = np.random.Generator(self.p.bit_generator)"},
    "one is replaced": {"init": f"self.p, self.q = {SEEDED}, {SEEDED}", "reset": "self.q = np.random.default_rng(seed)"},
    "one is unused": {"init": f"self.p = self.q = {SEEDED}; self.action_space.seed(1); self.np_random = {SEEDED}"},
}  # fmt: skip

FROM_SEED, IF_SEED = "np.random.default_rng(seed)", "if seed is not None: "
ALL_SEEDS = "random.seed(seed); np.random.seed(seed); self.action_space.seed(seed); self.observation_space.seed(seed)"
SEEDED_ALIKE = {
    "two of its own": {"reset": f"self.p, self.q = {FROM_SEED}, {FROM_SEED}"},
    "beside np_random": {"reset": f"self.p, self.q = rng, {FROM_SEED}"},
    "only with a seed": {"init": "self.p = self.q = self.np_random", "reset": f"{IF_SEED}self.p, self.q = rng, {FROM_SEED}"},
    "shifted alike": {"init": "self.p = self.q = self.np_random", "reset": IF_SEED + "self.p, self.q = (np.random.default_rng(seed + 1) for _ in 'pq')"},
    "by their bits": {"init": "self.p = self.q = self.np_random", "reset": IF_SEED + "self.p, self.q = rng, np.random.Generator(np.random.PCG64(seed))"},
    "in place": {"init": "self.p, self.q = random.Random(), random", "reset": "self.p.seed(seed); random.seed(seed)"},
    "in place in a list": {"init": "self.all = [random.Random(), random.Random()]", "reset": "self.p, self.q = self.all\nfor each in self.all: each.seed(seed)"},
    "made and then seeded": {"reset": "self.p, self.q = np.random.RandomState(), np.random.RandomState(); self.p.seed(seed); self.q.seed(seed)"},
    "a local one": {"reset": f"self.n = {FROM_SEED}.integers(2)", "step": "x = self.n ^ rng.integers(2)"},
    "a space": {"reset": f"{IF_SEED}self.action_space.seed(seed)", "step": "x = self.action_space.sample() ^ rng.integers(2)"},
    "twice": {"reset": "random.seed(seed); self.n = random.randrange(2); random.seed(seed)", "step": "x = self.n ^ random.randrange(2)"},
    "in each step": {"reset": "self.s = seed", "step": "x = np.random.default_rng(self.s).integers(2)"},
    "rarely drawn from": {"reset": f"self.q = {FROM_SEED}", "step": "x = self.q.integers(2) if rng.random() < 1e-9 else 0"},
    "a wrapper": {
        "top": f"class Noisy(gym.ObservationWrapper):\n  def reset(self, *, seed=None, options=None):\n    self.q = {FROM_SEED}\n    return self.env.reset(seed=seed)\n  def observation(self, x): return x ^ self.q.integers(2)",
        "step": "x = rng.integers(2)",
        "made": "Noisy(World())",
    },
}  # fmt: skip
SEEDED_APART = {
    "three libraries": {"reset": f"{ALL_SEEDS}; self.p, self.q = random, np.random", "step": f"{AGREE} ^ rng.integers(2)"},
    "one of two spaces": {"init": "self.observation_space = gym.spaces.Discrete(2)", "reset": ALL_SEEDS, "step": "x = self.action_space.sample() ^ random.randrange(2)"},
    "a space with parts": {"init": "self.parts = gym.spaces.Dict(p=gym.spaces.Discrete(2))", "reset": f"{IF_SEED}self.parts.seed(seed)", "step": "x = rng.integers(2) ^ self.parts.sample()['p']"},
    "instead of np_random": {"reset": f"self.p = self.q = {FROM_SEED}"},
    "shifted": {"reset": "self.p, self.q = rng, np.random.default_rng(seed and seed + 1)"},
    "spawned": {"reset": "self.p, self.q = rng.spawn(2)"},
    "drawn seeds": {"init": "self.p = self.q = self.np_random", "reset": IF_SEED + "self.p, self.q = map(np.random.default_rng, rng.integers(2**31, size=2))"},
    "twice before a draw": {"reset": "random.seed(seed); random.seed(seed); self.p = self.q = random"},
    "under two names": {"init": "self.p = self.q = random.Random()", "reset": "self.p.seed(seed); self.q.seed(seed)"},
    "a fixed function": {"step": "x = rng.integers(2) ^ np.random.default_rng(5).integers(2)"},
    "the seed that is told": {"reset": "self.p, seed = gym.utils.seeding.np_random(seed); self.q = self.p; self.action_space.seed(seed)"},
    "what only a seed brings about": {"reset": f"{IF_SEED}open('missing')", "step": "x = rng.integers(2)"},
}  # fmt: skip


def drawn(step):
    # The test against real episodes compares the types too, as the draw stays in the state.
    return chances(Stepper(world(f"self.last\n{step}\nself.last = x", "self.last = 0"), "W"), 0)


@pytest.mark.parametrize(("draw", "expected"), EXACT.items())
def test_a_draw_has_its_exact_probabilities(draw, expected):
    assert drawn(f"x = {draw}\nx = np.array([x]) if a else x") == (expected, 0)


@pytest.mark.parametrize(("draw", "chance"), INEXACT.items())
def test_a_draw_with_no_end_has_a_negligible_tail(draw, chance):
    found, tail = drawn(f"x = {draw}")
    assert found == pytest.approx({value: chance(value) for value in found}, abs=1e-14)
    assert sum(found.values()) == pytest.approx(1, abs=1e-14)
    assert tail < 1e-15
    assert (tail > 0) == ("beta" not in draw)


@pytest.mark.parametrize(("loop", "expected"), LOOPS.items())
def test_a_loop_closes(loop, expected):
    assert drawn(loop) == (expected, 0)


def test_a_loop_that_counts_its_tries_leaves_a_tail():
    found, tail = drawn("while rng.random() < 0.25: x += 1")
    assert found == {tries: F(3, 4) / 4**tries for tries in range(len(found))}
    assert tail == pytest.approx(0.25 ** len(found)) and tail < 1e-17


def test_a_chosen_row_is_a_copy():
    step = "pool = np.array([[0], [1]]); row = rng.choice(pool); row += 5; x = pool.sum()"
    assert drawn(step) == ({1: 1}, 0)


def test_a_function_that_retries_by_calling_itself_leaves_a_tail():
    found, tail = drawn("def roll(): return rng.integers(3) or roll()\nx = roll() - 1")
    assert found == pytest.approx(HALVES, abs=1e-17) and 0 < tail < 1e-18


@pytest.mark.parametrize("shuffle", ["rng.shuffle", "random.shuffle", "np.random.shuffle"])
@pytest.mark.parametrize("kind", ["list", "np.array"])
def test_a_shuffle_is_even(shuffle, kind):
    assert drawn(f"x = {kind}(range(3)); {shuffle}(x); x = x[:2]") == (PAIRS, 0)


@pytest.mark.parametrize(
    "parts",
    [
        {"init": "self.own = np.random.default_rng(3)", "step": "x = self.own.integers(3)"},
        {"init": "self.all = [(random.Random(3),)]", "step": "x = self.all[0][0].randrange(3)"},
        {"init": "self.roll = self.np_random.integers", "step": "x = self.roll(3)"},
        {"reset": "self.own = np.random.RandomState(seed)", "step": "x = self.own.randint(3)"},
        {"reset": "self.own, _ = gym.utils.seeding.np_random()", "step": "x = self.own.choice(3)"},
        {"top": "from random import randrange", "step": "x = randrange(3)"},
        {"top": "OWN = np.random.default_rng(0)", "step": "x = OWN.integers(3)"},
        {"top": "def roll(g=random.Random(1)): return g.randrange(3)", "step": "x = roll()"},
        {"body": "roll = random.randrange", "step": "x = self.roll(3)"},
        {"reset": "self.roll = rng.integers", "step": "x = self.roll(3)"},
    ],
)
def test_a_generator_is_found_wherever_it_is_kept(parts):
    assert chances(Stepper(world(**parts), "W"), 0) == (THIRDS, 0)


@pytest.mark.parametrize("name", TWINS)
def test_generators_that_give_the_same_numbers_are_refused(name):
    with pytest.raises(ModelError, match="same seed or are copies"):
        chances(Stepper(world(**{"step": AGREE} | TWINS[name]), "W"), 0)


@pytest.mark.parametrize("name", NO_TWINS)
def test_other_generators_are_independent(name):
    assert chances(Stepper(world(AGREE, **NO_TWINS[name]), "W"), 0) == (HALVES, 0)


@pytest.mark.parametrize("name", SEEDED_ALIKE)
def test_generators_that_the_seed_of_reset_makes_alike_are_refused(name):
    with pytest.raises(ModelError, match="alike from the seed of reset") as refusal:
        chances(Stepper(world(**{"step": AGREE} | SEEDED_ALIKE[name]), "W"), 0)
    assert refusal.value.file == "world.py"


@pytest.mark.parametrize("name", SEEDED_APART)
def test_other_uses_of_the_seed_are_harmless(name):
    assert chances(Stepper(world(**{"step": AGREE} | SEEDED_APART[name]), "W"), 0) == (HALVES, 0)


def test_the_seed_that_gymnasium_tells_is_no_constant():
    reset = f"_, seed = gym.utils.seeding.np_random(seed); x = {FROM_SEED}.random() < 1e-9"
    with pytest.raises(ModelError, match="the seed of another"):
        chances(Stepper(world("", reset), "W"), 0)


def test_the_trial_with_a_seed_leaves_no_trace():
    seeding = "self.s = seed; self.own.seed(seed); random.seed(seed); torch.manual_seed(seed)"
    init = "self.s, self.own = None, random.Random()"
    env = world("x = rng.integers(2)", IF_SEED + seeding, init, top="import torch")
    before = env.np_random, env.own.getstate(), random.getstate(), torch.get_rng_state().tolist()
    assert chances(Stepper(env, "W"), 0) == (HALVES, 0) and env.s is None
    after = env.np_random, env.own.getstate(), random.getstate(), torch.get_rng_state().tolist()
    assert after == before


@pytest.mark.parametrize(("step", "why"), REFUSED.items())
def test_a_draw_that_cannot_be_listed_is_refused_with_its_line(step, why):
    with pytest.raises(ModelError, match=why) as refusal:
        drawn(step)
    assert "feint attack" in str(refusal.value)
    assert (refusal.value.file, refusal.value.line) == ("world.py", 17)


@pytest.mark.parametrize(
    ("parts", "why"),
    [
        ({"step": "x = np.random.mtrand._rand.randint(2)"}, "global generator"),
        ({"top": "import scipy.stats", "step": "x = scipy.stats.poisson.rvs(1)"}, "global"),
        ({"reset": "super().reset(seed=1)", "step": "x = rng.integers(2)"}, "seed of its own"),
        (
            {"reset": f"self.roll = {SEEDED}.integers", "step": "x = self.roll(2)"},
            "seed of its own",
        ),
        ({"step": "x = self.np_random_seed % 2"}, "reads the seed"),
        ({"top": "from time import time as now", "step": "x = now() > 0"}, "`now`"),
        ({"step": "while rng.integers(2) < 2: pass"}, "again and again"),
    ],
)
def test_chance_from_elsewhere_is_refused(parts, why):
    with pytest.raises(ModelError, match=why):
        chances(Stepper(world(**parts), "W"), 0)


@pytest.mark.parametrize(
    ("parts", "line"),
    [
        ({"step": "x = 1\nx = np.random.mtrand._rand.randint(2)\nx += 1"}, 17),
        ({"step": "x = gym.spaces.Box(0, 2, (1,), int).sample()[0]"}, 16),
        ({"reset": "self.own = np.random.default_rng(1)", "step": "x = self.own.integers(2)"}, 12),
        ({"init": "self.best = 0", "step": "x = self.best\nself.best = 1"}, 17),
    ],
)
def test_what_comes_to_light_after_a_run_has_its_line_too(parts, line):
    with pytest.raises(ModelError) as refusal:
        chances(Stepper(world(**parts), "W"), 0)
    assert (refusal.value.file, refusal.value.line) == ("world.py", line)
