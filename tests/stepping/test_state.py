"""State in every place that Python has is followed or refused, and what no step reads stays out."""

# ruff: noqa: E501 (each environment is one line of a table)

import itertools

import pytest

from feint.support.errors import ModelError
from tests.stepping.worlds import explored, plain, restarting, world

DEPTH = 4
COUNT = "{0} = ({0} + a) % 3; x = {0}"
BOX = "class Box:\n  def __init__(self, n=0): self.n = n\n"
POINT = "@dataclasses.dataclass(frozen=True)\nclass P:\n  n: int\n"
REWARDING = "class Paying(gym.RewardWrapper):\n  def reward(self, _): return {}"
WAITING = "class Waiting(gym.Wrapper):\n  def reset(self, **named):\n    self.env.reset(**named); self.env.step(0)\n    return self.env.step(0)[0], {}"
BIG = "self.big = [[[0] * 80 for _ in range(8)] for _ in range(4)]"
LATE = "self.k = self.k + 1 if a else 0\nif self.k == 45:\n  "
"""No episode of random actions gets there."""


def counter(place, **parts):
    return {"step": COUNT.format(place), "reset": f"{place} = 0"} | parts


FOLLOWED = {
    "nested object": counter("self.box.n.n", top=BOX, init="self.box = Box(Box())"),
    "slots": counter("self.s.n", top="class S: __slots__ = ('n',)", init="self.s = S()"),
    "new slots": counter("self.s.n", top="class S: __slots__ = 'nm'[0],", reset="self.s = S(); self.s.n = 0"),
    "class": counter("World.n"),
    "class of a part": counter("self.box.all[0]", top=f"{BOX}  all = [0]", reset="self.box = Box(); self.box.all[0] = 0"),
    "metadata": counter("self.metadata['n']", body="metadata = {'n': 0}"),
    "global": counter("N", top="N = 0", step="global N; N = (N + a) % 3; x = N", reset="global N; N = 0"),
    "global dict": counter("D[1]", top="D = {}"),
    "function attribute": counter("f.n", top="def f(): pass"),
    "default argument": counter("f()[0]", top="def f(kept=[0]): return kept"),
    "closure": {
        "top": "def counting():\n  n = 0\n  def f(k):\n    nonlocal n\n    n = (n + k) % 3 if k >= 0 else 0\n    return n\n  return f",
        "init": "self.f = counting()",
        "reset": "self.f(-1)",
        "step": "x = self.f(a)",
    },
    "new closure": {"reset": "box = [0]; self.f = lambda: box", "step": COUNT.format("self.f()[0]")},
    "new closure over an old variable": {
        "top": "def counting():\n  n = 0\n  def add(k):\n    nonlocal n\n    n += k\n  def begin():\n    nonlocal n\n    n = 0\n    return lambda: n\n  return add, begin",
        "init": "self.add, self.begin = counting()",
        "reset": "self.get = self.begin()",
        "step": "self.add(a); x = self.get()",
    },
    "bound method": {"reset": "self.l = []; self.add = self.l.append", "step": "self.add(a); x = sum(self.l)"},
    "partial": {"reset": "self.l = []; self.add = functools.partial(list.append, self.l)", "step": "self.add(a); x = sum(self.l)"},
    "shared list": {"reset": "self.p = self.q = [0]", "step": "self.p[0] += a; x = self.q[0]"},
    "shared or not": {"reset": "self.p, self.q = [0], [0]", "step": "self.q = self.p if a else self.q; self.p[0] ^= 1; x = self.q[0]"},
    "shared with a global": {"top": "G = [0]\ndef seen(): return G[0]", "init": "self.g = G", "reset": "self.g[0] = 0", "step": "self.g[0] += a; x = seen()"},
    "log under two names": {"reset": "self.log = self.other = []", "step": "self.log.append(a); x = sum(self.other)"},
    "view": {"reset": "self.all = np.zeros(4); self.part = self.all[2:]", "step": "self.part += a; x = self.all[3]"},
    "old view": {"init": "self.all = np.zeros(4); self.part = self.all[::2]", "reset": "self.all[:] = 0", "step": "self.part += a; x = self.all[2]"},
    "turned array": {"reset": "self.b = np.zeros((2, 2))", "step": "self.b.ravel()[0] += a; self.b = np.rot90(self.b); x = self.b.flatten()"},
    "turned array of objects": {"reset": "self.b = np.array([[0, 1], [2, 3]], object)", "step": "self.b.ravel()[0] += a; self.b = np.rot90(self.b); x = list(self.b.flat)"},
    "compared in a tuple": {"reset": "self.n = self.m = 0", "step": "old = self.n, self.m; self.n += a; reward = (self.n, self.m) != old"},
    "compared in a dict": {"reset": "self.d = {'n': 0}", "step": "old = dict(self.d); self.d['n'] -= a; reward = self.d == old"},
    "compared in a list": {"reset": "self.n = 1", "step": "old = [self.n]; self.n /= 1 + a; reward = self.n in old"},
    "is that number": {"top": "ME = 1", "reset": "self.turn = ME", "step": "x = self.turn is ME; self.turn = a"},
    "is that tuple": {"top": "UP = 0, 1", "reset": "self.way = UP", "step": "x = self.way is UP; self.way = UP if a else (0, -1)"},
    "is that named tuple": {"top": "UP = collections.namedtuple('P', 'n m')(0, 1)", "reset": "self.way = UP", "step": "x = UP is self.way; self.way = UP if a else None"},
    "is nan": {"reset": "self.v = np.nan", "step": "x = self.v is np.nan; self.v = np.nan if a else 1.0"},
    "frozen set": {"reset": "self.s = frozenset()", "step": "self.s ^= {8 * a}; x = sum(self.s) + len(set(self.s))"},
    "order of a dict": {"reset": "self.d = {'p': 1, 'q': 2}", "step": "k = 'pq'[a]; self.d[k] = self.d.pop(k); x = list(self.d.values())"},
    "order of an old dict": {"init": "self.d = {'p': 1, 'q': 2}", "reset": "self.d.clear(); self.d.update(p=1, q=2)", "step": "k = 'pq'[a]; self.d[k] = self.d.pop(k); x = list(self.d.values())"},
    "ordered dict": {"reset": "self.d = collections.OrderedDict(p=1, q=2)", "step": "self.d.move_to_end('pq'[a]); x = list(self.d.values())"},
    "default dict": {"reset": "self.d = collections.defaultdict(int)", "step": "self.d[a] += 1; x = self.d[0]"},
    "deque": {"reset": "self.d = collections.deque(maxlen=2)", "step": "self.d.append(a); x = sum(self.d)"},
    "heap": {"reset": "self.h = []", "step": "heapq.heappush(self.h, a); x = heapq.nsmallest(2, self.h)[-1]"},
    "set": {"reset": "self.s = {(5, 5)}", "step": "self.s ^= {(a, 1)}; x = sum(p for p, _ in self.s)"},
    "named tuple": {"top": "P = collections.namedtuple('P', 'n m')", "reset": "self.p = P(0, [])", "step": "self.p = self.p._replace(n=self.p.n + a); x = self.p.n"},
    "data class": {"top": "@dataclasses.dataclass\nclass P:\n  n: int = 0", "reset": "self.p = P()", "step": "self.p.n += a; x = self.p == P(2)"},
    "hashed objects": {"top": POINT, "reset": "self.s = {P(0)}; self.d = {P(1): 0}", "step": "x = P(a) in self.s, self.d.get(P(a), 5); self.s.add(P(a)); self.d[P(0)] = a"},
    "objects that hash each other": {"top": f"{POINT}  near: set = dataclasses.field(default_factory=set, compare=False)", "reset": "self.p, q = P(0), P(1); self.p.near.add(q); q.near.add(self.p)", "step": "(self.p,) = self.p.near; x = self.p.n"},
    "queue": {"top": "import queue", "reset": "self.q = queue.Queue()", "step": "self.q.put(a); x = self.q.get() if self.q.qsize() > 2 else 7"},
    "default in one subclass": {
        "top": "class Unit: pass\nclass A(Unit): pass\nclass B(Unit): n = 3",
        "init": "self.p, self.q = A(), B()",
        "reset": "self.p.n = self.q.n = 2",
        "step": "x = getattr(self.p, 'n', 9); self.p.n = self.q.n = a",
    },
    "through a time limit": {"top": REWARDING.format("self.env.env.n + self.env._max_episode_steps"), "step": "self.n = a", "made": "Paying(gym.wrappers.TimeLimit(World(), 9))"},
    "its spec": {"top": REWARDING.format("self.spec.max_episode_steps"), "step": "x = a", "made": "Paying(gym.make(gym.envs.registration.EnvSpec('A-v0', World, max_episode_steps=9), disable_env_checker=True))"},
    "enum": {"top": "E = enum.Enum('E', 'P Q')", "reset": "self.e = E.P", "step": "x = self.e.value; self.e = E(a + 1)"},
    "equal but of other types": {"reset": "self.v = 1", "step": "x = len(str(self.v)); self.v = [1.0, True][a]"},
    "sign of zero": {"reset": "self.v = 0.0", "step": "x = math.copysign(1, self.v); self.v = [0.0, -0.0][a]"},
    "overflow": {"reset": "self.v = np.zeros(1, np.uint8)", "step": "self.v += np.uint8(100 * a); x = self.v[0]"},
    "None or not": {"reset": "self.v = None", "step": "x = self.v is None; self.v = [None, 3][a]"},
    "has or lacks": {"reset": "vars(self).pop('v', 0)", "step": "x = hasattr(self, 'v'); self.v = 1\nif a: del self.v"},
    "by a built name": {"reset": "self.v0 = self.v1 = 0", "step": "x = getattr(self, f'v{a}', 9); setattr(self, f'v{1 - a}', x + 1)"},
    "through vars": {"top": BOX, "reset": "self.b = Box(None)", "step": "x = None in vars(self.b).values(); self.b.n = [None, 1][a]"},
    "read under a bare except": {"reset": "self.log = []", "step": "self.log.append(a)\ntry: x = sum(self.log)\nexcept: pass"},
    "rejected by compiled code": {"reset": "self.log = []", "step": "self.log.append(a); x = heapq.heappushpop(self.log, 1)"},
    "rejected under an except": {"reset": "self.log = []", "step": "self.log.append(a)\ntry: x = heapq.heappop(self.log)\nexcept Exception: pass"},
    "by its type": {"reset": "self.v = 0", "step": "x = type(self.v) is int; self.v = [1, 1.0][a]"},
    "by a pattern": {"reset": "self.log = []", "step": "self.log.append(a)\nmatch self.log:\n  case [1, *_]: x = 1"},
    "class with a marked name": counter("World._n_", body="_n_ = 0"),
    "module by its name": counter("sys.modules['tests.stepping'].n", top="import sys, tests.stepping; tests.stepping.n = 0; del tests"),
    "class made by exec": counter("B.n", top="names = {}; exec('class B: n = 0', names); B = names['B']"),
    "class over its object": {"top": BOX.replace("def __init__(self, n=0): self.n = n", "pass"), "reset": "self.b = Box(); Box.n = 5", "step": "x = self.b.n\nif a: self.b.n = 1"},
    "changed and changed back": {"init": BIG, "reset": "self.big[3][7][0] = 0", "step": "self.big[3][7][0] ^= a; x = self.big[3][7][0]"},
    "part of a large table": {"init": BIG, "reset": "self.cell = self.big[1][2]; self.cell[0] = 0", "step": "self.cell[0] += a; x = self.big[1][2][0]"},
    "large table by iteration": {"init": BIG, "reset": "next(iter(self.big))[0][0] = 0", "step": "[*self.big][0][0][0] += a; x = self.big[0][0][0]"},
    "large array": counter("self.big[70, 3]", init="self.big = np.zeros((100, 100))"),
    "row of a large array": {"init": "self.big = np.zeros((100, 100))", "reset": "self.row = self.big[5]; self.row[0] = 0", "step": "try: self.row += a\nexcept: pass\nself.row[1:] = 0; x = self.big[5, 0]"},
    "large array as out": {"init": "self.big = np.zeros(3000)", "reset": "self.big.fill(0)", "step": "np.add(self.big, a, out=self.big); x = self.big[9]"},
    "pointer into a large table": {"init": "self.big = [[k] for k in range(400)]", "reset": "self.at = self.big[0]", "step": "self.at = self.big[self.at[0] + a]; x = self.at is self.big[2]"},
    "extended by a large list": {"init": "self.big = [1] * 400", "reset": "self.deck = []", "step": "deck = self.deck\nif a: deck += self.big\nx = len(self.deck)"},
    "cache that is cleared": {"top": "@functools.cache\ndef f(n): return n * n", "reset": "f.cache_clear()", "step": "x = f(a + 1)"},
    "pure cache": {"top": "@functools.cache\ndef f(n): return n * n", "reset": "self.n = 0", "step": "self.n += a; x = f(self.n)"},
    "copy of itself": {"top": BOX, "reset": "self.b = Box()", "step": "x = copy.deepcopy(self.b).n; self.b.n = a"},
    "EzPickle": counter("self.n", bases="gym.Env, gym.utils.EzPickle", init="gym.utils.EzPickle.__init__(self)"),
    "frame stack": counter("self.n", made="gym.wrappers.FrameStackObservation(World(), 2)"),
    "wrapper that ends at the limit": counter(
        "self.n",
        top="class Ends(gym.Wrapper):\n  def step(self, a):\n    x, r, done, cut, info = self.env.step(a)\n    return x, r - cut, done or cut, False, info",
        made="Ends(gym.wrappers.TimeLimit(World(), 3))",
    ),
    "reward by the clock": {"reset": "self.t = 0", "step": "self.t += 1; done = a == 1; reward = done and 1 / self.t"},
    "ends by the clock": {"reset": "self.left = 3", "step": "self.left -= 1; done = self.left == 0"},
    "changes by the clock": {"reset": "self.t = 0", "step": "self.t += 1; x = 1 < self.t <= 3; cut = self.t > 9"},
    "clock that skips": {"reset": "self.t = 0", "step": "self.t += 1 + a; done = self.t > 3"},
    "clock that is set": {"reset": "self.t = 0", "step": "self.t = 1 if a else self.t + 1; done = self.t > 2"},
    "truncation by a rule": {"reset": "self.n = 0", "step": "self.n += a; cut = self.n == 2"},
}  # fmt: skip
REFUSED = {
    "carries `World.episodes`": {"init": "self.episodes = 0", "reset": "self.episodes += 1", "step": "x = self.episodes > 5000"},
    "carries `World.worn`": {"init": "self.worn = False", "step": "x = self.worn; self.worn |= bool(a)"},
    "`World.ids`, a count": {"init": "self.ids = itertools.count()", "step": "x = next(self.ids) > 9999"},
    "`World.waves`, a generator": {"reset": "self.waves = (k for k in range(99))", "step": "x = next(self.waves)"},
    "keeps a list_iterator": {"reset": "self.waves = iter([1] * 99)", "step": "x = next(self.waves)"},
    "order of a set": {"reset": "self.s = {0, 8}", "step": "x = next(iter(self.s))"},
    "the order of a set": {"reset": "self.s = frozenset()", "step": "self.s |= {8 * a}; x = next(iter(self.s))"},
    "on the order of a set": {"reset": "self.s = set()", "step": "self.s.add(8 * a); x = next(iter(set(self.s)))"},
    "changes the hash of a P": {"top": POINT.replace("frozen", "unsafe_hash"), "reset": "self.p = P(0); self.s = {self.p}", "step": "self.p.n += a; x = self.p in self.s"},
    "a ProxyType": {"top": "import weakref", "init": "self.me = weakref.proxy(self)", "step": "x = self.me.action_space.n"},
    "disable_env_checker": {"init": "self.lake = gym.make('FrozenLake-v1')", "reset": "self.lake.reset(seed=seed)", "step": "x, _, done, *_ = self.lake.step(a)"},
    "caches `h`": {"top": "G = [0]\n@functools.cache\ndef h(): return G[0]", "step": "G[0] = 0; h.cache_clear(); h(); G[0] = a; h.cache_clear(); x = h()"},
    "caches `f`": {"top": "@functools.cache\ndef f(n): return random.randrange(2)", "step": "x = f(a)"},
    "caches `g`": {"body": "@functools.cache\ndef g(self): return self.n", "reset": "self.n = 0", "step": "self.n = a; x = self.g()"},
    "replaces the class": {"top": f"{BOX}class Other(Box): pass", "init": "self.b = Box()", "step": "self.b.__class__ = Other"},
    "keeps a Both": {"top": "class Both(dict):\n  def __init__(self): self.__dict__ = self", "reset": "self.b = Both(); self.b.n = 0", "step": "self.b.n = a; x = self.b['n']"},
    "whose __del__": {"top": f"{BOX}  def __del__(self): pass", "reset": "self.b = Box()", "step": "x = self.b.n"},
    "uses files": {"top": "import os", "step": "x = len(open(os.devnull).read())"},
    "starts a thread": {"top": "import threading", "step": "threading.Thread().start()"},
    "with `id`": {"reset": "self.l = []", "step": "x = id(self.l) % 64"},
    "with `globals`": {"step": "globals()['n' + 'm'] = a"},
    "changed by its action mask": {"body": "def action_masks(self): self.n = 1; return [1, 1]", "reset": "self.n = 0", "step": "x = self.n; self.n = 0"},
    "reads `TimeLimit._elapsed_steps`": {"step": "", "made": "gym.wrappers.TransformReward(e := gym.wrappers.TimeLimit(World(), 900), lambda _: e._elapsed_steps > 800)"},
    "reads `RecordEpisodeStatistics.episode_lengths`": {"top": REWARDING.format("getattr(self.env, 'episode_lengths', 0) > 800"), "step": "", "made": "Paying(gym.wrappers.RecordEpisodeStatistics(World()))"},
    "its model lacks": {"top": "import sys", "step": "x = sys.getprofile() is None"},
}  # fmt: skip


def real_trace(env, actions):
    trace = [plain(env.reset()[0])]
    for action in actions:
        x, reward, done, cut, _ = env.step(action)
        trace.append((plain(x), reward, done, cut))
        if done or cut:
            break
    return trace


def model_trace(stepper, actions):
    ((_, state, _, _),) = stepper.starts().listed
    trace = [plain(stepper.facts(state).observation)]
    for action in actions:
        ((_, state, reward, done),) = stepper.step(state, action).listed
        facts = stepper.facts(state)
        trace.append((plain(facts.observation), reward, done, facts.truncated))
        if facts.is_over:
            break
    return trace


@pytest.mark.parametrize("name", FOLLOWED)
def test_the_model_does_what_the_environment_does(name):
    stepper, env = explored(world(**FOLLOWED[name]), DEPTH), world(**FOLLOWED[name])
    for actions in itertools.product(range(2), repeat=DEPTH):
        assert model_trace(stepper, actions) == real_trace(env, actions)


@pytest.mark.parametrize(
    "parts",
    [
        {"reset": "self.log = []", "step": f"self.log = self.log if a else []; self.log.append(1)\n{LATE}x = len(self.log)"},
        {"reset": "self.sum = 0", "step": f"self.sum = self.sum + 2 if a else 0\n{LATE}x = self.sum"},
        {"reset": "self.was = None", "step": f"{LATE}x = self.was is None\nself.was = self.k == 44 or None"},
        {"top": "G = [0]\ndef f(): G[0] ^= 1", "reset": "G[0] = 0", "step": f"{LATE}f()\nx = G[0]"},
        {"top": "G = [0]\ndef f(): return G[0]", "init": "self.g = G", "reset": "self.g[0] = 0", "step": f"self.g[0] = a\n{LATE}x = f()"},
        {"init": BIG, "reset": "self.big[2][2][0] = 0", "step": f"{LATE}self.big[2][2][0] = 1\nx = self.big[2][2][0]"},
        {"top": "R = random.Random()\ndef f(): return R.randrange(5, 6)", "step": f"{LATE}x = f()"},
    ],
)  # fmt: skip
def test_what_shows_only_after_many_steps_is_followed_too(parts):
    parts = parts | {"reset": f"self.k = 0\n{parts.get('reset', '')}"}
    stepper, actions = explored(world(**parts), 2), [0, *[1] * 46, 0, 1]
    assert restarting(lambda: model_trace(stepper, actions)) == real_trace(world(**parts), actions)


@pytest.mark.parametrize("why", REFUSED)
def test_what_cannot_be_followed_is_refused(why):
    with pytest.raises(ModelError, match=why):
        explored(world(**REFUSED[why]), DEPTH)


@pytest.mark.parametrize(
    ("parts", "limit"),
    [
        ({"reset": "self.log = []", "step": "self.log.append(a)"}, None),
        ({"init": "self.log = {'a': [], 'n': 0}", "step": "self.log['a'] += [a]; self.log['n'] += 1"}, None),
        ({"init": "self.all = 0.0", "step": "self.all += np.float32(a); info['all'] = self.all / 2"}, None),
        ({"step": "self.noise = rng.normal(); self.last = [a]; self.last[0]"}, None),
        ({"top": BOX, "reset": "self.b = Box([])", "step": "self.b.n.append(a); print(self.b.n)"}, None),
        ({"reset": "self.t = 0", "step": "self.t += 1; cut = self.t >= 70"}, 70),
        ({"reset": "self.t = 9", "step": "self.t -= 1\nif self.t == 0: cut = True"}, 9),
        ({"made": "gym.wrappers.ClipReward(gym.wrappers.TimeLimit(World(), 5), 0, 1)", "step": ""}, None),
        ({"top": WAITING, "made": "Waiting(gym.wrappers.TimeLimit(World(), 5))", "step": ""}, 3),
        ({"top": "E = enum.Enum('E', 'P')", "reset": "self.n = 0", "step": "self.n += 1 if a is E.P else 2"}, None),
        ({"made": "gym.wrappers.RecordEpisodeStatistics(World())", "step": ""}, None),
    ],
)  # fmt: skip
def test_logs_and_the_time_limit_stay_out(parts, limit, capsys):
    stepper = explored(world(**parts))
    assert (len(stepper), stepper.time_limit) == (1, limit)
