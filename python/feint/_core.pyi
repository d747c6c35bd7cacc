"""The C++ core. Matrices have one row a state or view; cpp/ documents the algorithms."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, type_check_only

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feint.channels.controller import OptionTable
from feint.ir.program import Program, Variable

_Poll = Callable[[int], bool] | None
"""Called every 25 ms with the number of states so far. Returns whether to stop."""
_Ints = NDArray[np.int64]
_Flags = NDArray[np.bool_]
_Bytes: TypeAlias = NDArray[np.uint8]
_Floats: TypeAlias = NDArray[np.float64]
_States: TypeAlias = NDArray[np.uint32 | np.int64]
"""Wide numbers are int64."""
_OrNone: TypeAlias = NDArray[np.int32 | np.int64]
"""States or choices, with -1 for none."""
_Rows: TypeAlias = tuple[_Ints, _Ints, _States, _Floats]
_Unfolding: TypeAlias = tuple[_Rows, _States, _States, _Ints, _OrNone]
_SizeCheck: TypeAlias = Callable[[int, int, int], None]
"""Hears of the nodes, choices and branches that a product has so far, and may raise."""
_Path: TypeAlias = tuple[list[int], list[int]]

MOST_COMPACT: int
"""So many states or choices can be numbered in 32 bits."""

class _Pybind11Type(type): ...

class Dynamics(metaclass=_Pybind11Type):
    """A Program, ready to be explored or simulated."""

    def __init__(self, program: Program, use_index: bool = True) -> None: ...
    def pack(self, states: ArrayLike) -> NDArray[np.uint64]: ...
    def is_initial(self, state: ArrayLike) -> bool: ...
    def unpack(self, keys: NDArray[np.uint64]) -> _Ints: ...
    def initial_states(self) -> _Ints: ...
    def draw_starts(self, count: int, seed: int, poll: _Poll) -> _Ints:
        """Initial states, each with the same chance. Only an error from `poll` stops it."""

class Simulator(metaclass=_Pybind11Type):
    """Samples steps. `controlled` holds the program's action for each of the policy's."""

    def __init__(
        self,
        dynamics: Dynamics,
        controlled: Sequence[int],
        reward: int | None = None,
        terminal: int | None = None,
    ) -> None: ...
    def inspect(self, states: ArrayLike) -> tuple[_Flags, _Flags, _Flags]:
        """The enabled actions, whether the node `terminal` holds, and whether all choices stay."""
    def step(
        self, states: ArrayLike, actions: ArrayLike, seeds: ArrayLike
    ) -> tuple[_Ints, NDArray[np.float64], NDArray[np.uint64], _Flags, _Flags]:
        """The next states, the rewards, the next seeds, and the flags of Simulator::Step.

        An action is enabled, or -1 where none is. Its choices and the uncontrolled ones are
        equally likely.
        """

class Episodes(metaclass=_Pybind11Type):
    """Runs that step side by side. Each array is by episode, and none depends on `threads`."""

    def __init__(
        self,
        dynamics: Dynamics,
        controlled: Sequence[int],
        reward: int | None,
        starts: ArrayLike,
        seeds: ArrayLike,
        threads: int,
        caches_outcomes: bool,
    ) -> None: ...
    @property
    def states(self) -> _Ints:
        """A copy."""
    @states.setter
    def states(self, states: _Ints) -> None: ...
    def keep(self, kept: _Flags) -> None: ...
    def holds(self, node: int) -> _Flags: ...
    def are_absorbing(self) -> _Flags: ...
    def step(self, controller: Controller | None) -> tuple[NDArray[np.float64], _Flags, _Flags]:
        """The rewards, and the flags of Simulator::Step."""

class Moves(metaclass=_Pybind11Type):
    """The moves of a game, in compressed rows. See cpp/defence/moves.hpp."""

    def __init__(
        self,
        positions: int,
        first_choice: ArrayLike,
        first_branch: ArrayLike,
        target: ArrayLike,
        probability: ArrayLike,
    ) -> None: ...

class Subgame(metaclass=_Pybind11Type):
    """The part of a game that runs meet under a table of moves. See cpp/defence/subgame.hpp."""

    def __init__(
        self, moves: Moves, table: ArrayLike, stops: ArrayLike, starts: ArrayLike
    ) -> None: ...
    def positions(self) -> NDArray[np.uint32]: ...
    def values(
        self,
        prize: ArrayLike,
        reward: ArrayLike,
        discount: float,
        sweeps: int,
        tolerance: float,
        poll: _Poll = None,
    ) -> NDArray[np.float64]:
        """By position. One that is not met, or that ends a run, keeps its `prize`."""
    def visits(
        self, start: ArrayLike, discount: float, steps: int, poll: _Poll = None
    ) -> NDArray[np.float64]: ...

class Subsets(metaclass=_Pybind11Type):
    """The sets of states that a shield may have to track. See cpp/defence/subsets.hpp."""

    def __init__(
        self,
        first_successor: ArrayLike,
        successor: ArrayLike,
        effect: ArrayLike,
        group: ArrayLike,
        view: ArrayLike,
        position_bytes: ArrayLike,
        pair_bytes: ArrayLike,
        initial: ArrayLike,
    ) -> None: ...
    @property
    def expanded(self) -> int: ...
    @property
    def is_complete(self) -> bool: ...
    @property
    def bytes(self) -> int: ...
    def expand(self, most_beliefs: int, most_bytes: int) -> None: ...
    def forget(self) -> None: ...
    def tables(self) -> tuple[_Ints, ...]:
        """Flat copies of Subsets::Tables, in its order."""
    def positions(
        self, memory: ArrayLike, first: ArrayLike, states: ArrayLike
    ) -> NDArray[np.uint32]: ...

class Neighbourhood(metaclass=_Pybind11Type):
    def __init__(
        self, radii: Sequence[int], is_l1: bool, clip_to: Sequence[tuple[int, int]]
    ) -> None: ...
    @property
    def size(self) -> float: ...
    def offsets(self) -> _Ints:
        """All of them, before clipping, the smallest first."""

class Agent(metaclass=_Pybind11Type):
    """A policy with its cache of scores. For one thread at a time.

    If it `sees_enabled`, `scores` is given each view with a flag for each action after it.
    """

    def __init__(
        self,
        variables: Sequence[Variable],
        observed: Sequence[int],
        margin: int,
        actions: Sequence[str],
        on_disabled: str,
        tie_tolerance: float,
        scores: Callable[[NDArray[Any]], NDArray[Any]],
        as_float32: bool,
        cache_bytes: int,
        sees_enabled: bool = False,
    ) -> None: ...
    def allow_concurrent_calls(self, rows: int) -> None:
        """From now on several threads may call `scores` at once, with up to `rows` views each."""

    @property
    def queries(self) -> int: ...
    def scores(
        self, views: ArrayLike, poll: _Poll = None, enabled: ArrayLike | None = None
    ) -> NDArray[np.float64]: ...
    def react(
        self, views: ArrayLike, states: ArrayLike, enabled: ArrayLike, poll: _Poll = None
    ) -> tuple[_Ints, _Flags, _Flags]:
        """The actions taken, the others within the tie tolerance, and which were near ties."""
    def react_to(self, scores: ArrayLike, enabled: ArrayLike) -> tuple[_Ints, _Flags, _Flags]:
        """The same for given scores. It raises nothing for a disabled action."""

class Circuit(metaclass=_Pybind11Type):
    """A policy as arithmetic on numbered units. Each step returns the number of its first."""

    def __init__(self, inputs: int) -> None: ...
    def add_dense(
        self, inputs: ArrayLike, weights: ArrayLike, bias: ArrayLike, is_transposed: bool = False
    ) -> int: ...
    def add_sum(
        self,
        inputs: ArrayLike,
        factors: ArrayLike,
        bias: ArrayLike,
        is_float32: bool,
        merged_terms: int = 0,
    ) -> int: ...
    def add_function(self, inputs: ArrayLike, curve: int, low: float, high: float) -> int: ...
    def add_product(self, left: ArrayLike, right: ArrayLike) -> int: ...
    def set_scores(self, scores: ArrayLike) -> None: ...
    def set_forest(
        self,
        features: ArrayLike,
        tested: ArrayLike,
        thresholds: ArrayLike,
        children: ArrayLike,
        roots: ArrayLike,
        values: ArrayLike,
    ) -> None: ...
    def set_softmax(self) -> None: ...

class Ball(metaclass=_Pybind11Type):
    """The views within a real-valued threat. `total` bounds the sum of the offsets' magnitudes."""

    def __init__(
        self, radii: ArrayLike, ranges: ArrayLike, is_whole: ArrayLike, total: float
    ) -> None: ...
    def admit(self, truths: ArrayLike, views: ArrayLike) -> NDArray[np.float64]:
        """The views, moved towards the truths until they are in the ball, and are float32s."""

class RealSearch(metaclass=_Pybind11Type):
    """The access of each action under real offsets, by record: see cpp/bounds/real_search.hpp."""

    def __init__(
        self,
        agent: Agent,
        ball: Ball,
        circuit: Circuit | None,
        threads: int,
        cache_bytes: int,
        follows_pieces: bool = True,
        starts_rough: bool = True,
        sensitivities: ArrayLike | None = None,
    ) -> None: ...
    @property
    def cells(self) -> int: ...
    @property
    def near_ties(self) -> int: ...
    def enter(self, truths: ArrayLike, enabled: ArrayLike) -> NDArray[np.uint32]: ...
    def assume(self, ids: ArrayLike, access: ArrayLike) -> None: ...
    def access(self, ids: ArrayLike) -> NDArray[np.uint8]: ...
    def best_views(self, ids: ArrayLike, actions: ArrayLike) -> NDArray[np.float64]: ...
    def learn(self, ids: ArrayLike, views: ArrayLike, scores: ArrayLike) -> None: ...
    def advance(
        self, ids: ArrayLike, most_cells: int, poll: _Poll = None
    ) -> tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.float64]]:
        """The records that can go on, and the records and flat views to show to the runtime."""
    def can_advance(self, ids: ArrayLike) -> _Flags: ...
    def evaluate(self, views: ArrayLike) -> NDArray[np.float64]: ...

class Controller(metaclass=_Pybind11Type):
    def __init__(self, *args: Any, **kwargs: Any) -> None: ...

class Attacker(Controller):
    def __init__(self, agent: Agent, neighbourhood: Neighbourhood, may_skip: bool) -> None: ...
    @property
    def near_ties(self) -> int: ...
    def open(
        self, states: ArrayLike, enabled: ArrayLike, poll: _Poll = None
    ) -> NDArray[np.uint8]: ...

class WitnessSearch(Controller):
    def __init__(self, agent: Agent, neighbourhood: Neighbourhood) -> None: ...
    @property
    def near_ties(self) -> int: ...
    def set_optimistic(self, is_optimistic: bool) -> None: ...
    def refine(self, states: ArrayLike, enabled: ArrayLike, poll: _Poll = None) -> int: ...

class MemoryTable(metaclass=_Pybind11Type):
    """Merges memories that behave alike in a state: see cpp/loop/memory_table.hpp."""

    def __init__(
        self,
        variables: Sequence[Variable],
        read: Sequence[int],
        written: int,
        rows: ArrayLike,
        otherwise: int,
    ) -> None: ...
    def apply(self, states: ArrayLike) -> _Ints: ...

class Callback(Controller):
    """`decide` maps states and enabled actions to their options, or to None to stop."""

    def __init__(
        self,
        decide: Callable[[_Ints, _Flags], OptionTable | None],
        variables: int,
        actions: int,
        memory: Sequence[Variable],
        most_options: int,
        has_amounts: bool,
        table: MemoryTable | None,
    ) -> None: ...

@type_check_only
class BuiltModel:
    """The fields of cpp/explore/sparse_model.hpp, as flat arrays."""

    first_choice: _Ints
    first_branch: _Ints
    target: _States
    probability: _Floats
    keys: NDArray[np.uint64]
    kind: _Bytes
    atoms: _Flags
    action: NDArray[np.int32]
    decision: NDArray[np.int32]
    access: _Bytes
    amount: NDArray[np.uint32]
    cancelled: tuple[_Ints, _Floats]
    rewards: _Floats
    exact_probability: _Ints
    exact_rewards: _Ints
    initial_states: int
    was_cut_short: bool
    scaled_sum: tuple[int, float] | None

def explore(
    dynamics: Dynamics,
    controller: Controller | None,
    controlled: Sequence[int],
    atoms: Sequence[int],
    rewards: Sequence[int],
    decided_by: Sequence[Sequence[int]],
    horizon: int | None,
    max_states: int | None,
    threads: int,
    with_fractions: bool,
    tolerates_errors: bool,
    poll: _Poll,
    starts: NDArray[np.uint64] | None = None,
    only: NDArray[np.uint64] | None = None,
    least_probability: float = 0.0,
    lacks_memory: Callable[[], bool] | None = None,
    caches_outcomes: bool = True,
    most_compact: int = 2000000000,
) -> BuiltModel:
    """The arguments are those of cpp/explore/request.hpp."""

def search_violation(
    dynamics: Dynamics,
    controller: Controller | None,
    controlled: Sequence[int],
    atoms: Sequence[int],
    decided_by: Sequence[Sequence[int]],
    violated_by: Sequence[Sequence[int]],
    least_states: int,
    counts_starts: bool,
    max_states: int | None,
    threads: int,
    poll: _Poll,
    caches_outcomes: bool = True,
    most_compact: int = 2000000000,
) -> tuple[bool, bool, int, int, int, NDArray[np.uint64], tuple[int, float] | None]:
    """The fields of SafetyResult in cpp/explore/safety_search.hpp, in their order."""

class BoxActions(metaclass=_Pybind11Type):
    """What a policy may do in a box of states: see cpp/bounds/box_actions.hpp."""

    def __init__(
        self,
        agent: Agent,
        circuit: Circuit,
        radii: Sequence[int],
        limits: Sequence[tuple[int, int]],
    ) -> None: ...

def search_boxes(
    dynamics: Dynamics,
    actions: BoxActions | None,
    controlled: Sequence[int],
    atoms: Sequence[int],
    decided_by: Sequence[Sequence[int]],
    violated_by: Sequence[Sequence[int]],
    most_work: float,
    work_of_cell: float,
    widened: Sequence[int],
    max_states: int | None,
    poll: _Poll,
) -> tuple[bool, int, int, _Ints, _Ints, tuple[int, float] | None]:
    """The fields of BoxResult in cpp/explore/box_search.hpp, in their order."""

def open_ledger() -> None:
    """Start to time the work that threads share: see cpp/support/work_ledger.hpp."""

def close_ledger() -> tuple[float, float, NDArray[np.float64]]:
    """The seconds `in_rounds` and `serial`, and by round its work and its longest task."""

def least_starts(dynamics: Dynamics) -> float:
    """The product of the ranges of the variables that no start condition ties to others."""

def smallest_offsets(
    agent: Agent,
    neighbourhood: Neighbourhood,
    states: ArrayLike,
    enabled: ArrayLike,
    wanted: ArrayLike,
    search: WitnessSearch | None,
    poll: _Poll = None,
) -> _Ints: ...

class Schedule(metaclass=_Pybind11Type):
    def __init__(
        self, mdp: Mdp, decision: NDArray[np.int32], costly: _Flags, entries: _Ints
    ) -> None: ...
    def find(self, states: _States, steps: _Ints) -> _Ints: ...

class Mdp(metaclass=_Pybind11Type):
    def __init__(
        self,
        first_choice: _Ints,
        first_branch: _Ints,
        target: _States,
        probability: _Floats,
        check: Callable[[], None],
        threads: int = 1,
        shares_graphs: bool = True,
        grain: int = 4096,
    ) -> None: ...
    def stays_in(self, states: _Flags) -> _Flags: ...
    def reachable(self, roots: _States, allowed: _Flags) -> _Flags: ...
    def may_reach(self, goal: _Flags, allowed: _Flags, unavoidably: bool = False) -> _Flags: ...
    def surely_reach(self, goal: _Flags, allowed: _Flags) -> _Flags: ...
    def approach(self, goal: _Flags, allowed: _Flags, tie_rank: _Bytes) -> _Ints: ...
    def end_components(self, allowed: _Flags) -> tuple[_OrNone, _Flags]: ...
    def components(
        self, roots: _States, within: _Flags, allowed: _Flags
    ) -> tuple[_States, _States]: ...
    def solve(
        self,
        roots: _States,
        unknown: _Flags,
        maximise: bool,
        success: _Flags | None,
        kept: _Flags | None,
        reward: _Floats | None,
        guess: _Floats | None,
        precision: float,
        wants_regret: bool,
        make_lu_host: Callable[[], object] | None = None,
        counts_endless_runs: bool = False,
        tries_depth_first: bool = True,
    ) -> tuple[_Floats, NDArray[np.float32]]: ...
    def epochs(
        self, gain: ArrayLike, is_open: _Flags, won: _Flags, ends: _Floats, cap: int, maximise: bool
    ) -> tuple[_Floats, int] | None:
        """Epochs::solve of cpp/solve/epochs.hpp for each row of `ends`, flat, and the depth."""
    def forget_predecessors(self) -> None: ...
    def unfold_budget(
        self,
        roots: _States,
        spent: _Ints,
        cost: ArrayLike,
        budget: int,
        most_compact: int,
        check: _SizeCheck,
    ) -> _Unfolding: ...
    def size_with_budgets(
        self, roots: _States, cost: ArrayLike, budget: int
    ) -> tuple[int, int, int]:
        """The nodes, choices and branches of that product, with roots for each amount spent."""
    def unfold_automaton(
        self,
        roots: _States,
        letter: NDArray[np.uint32],
        letters: int,
        first_option: _Ints,
        option: NDArray[np.uint32],
        most_compact: int,
        check: _SizeCheck,
    ) -> _Unfolding: ...
    def unfold_schedule(
        self,
        roots: _States,
        schedule: Schedule,
        next_memory: _Ints,
        counts: bool,
        most_compact: int,
        check: _SizeCheck,
    ) -> _Unfolding: ...
    def induct(
        self,
        roots: _States,
        begin: int,
        end: int,
        maximise: bool,
        final_value: _Floats,
        fixed: _Flags,
        fixed_value: _Floats,
        reward: _Floats | None,
        schedule: Schedule | None,
        tie_rank: _Bytes | None,
        threads: int,
    ) -> tuple[_Floats, int, int, float, _Ints]: ...
    def visit(
        self, schedule: Schedule, roots: _States, stop: _Flags, begin: int, end: int
    ) -> tuple[_Ints, _Ints, _States]: ...
    def likeliest_path(
        self, roots: _States, goal: _Flags, allowed: _Flags, must_move: bool = False
    ) -> _Path | None: ...
    def likeliest_timed_path(
        self,
        roots: _States,
        schedule: Schedule,
        early: _Bytes,
        turn: int,
        late: _Bytes,
        end: int,
        final: _Bytes,
        beam: int,
    ) -> _Path | None: ...

class WideMdp(Mdp):
    """The same code with 64-bit indices. It is a subclass only here."""

class WideSchedule(Schedule):
    """That of a WideMdp."""
