"""What an analysis returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Protocol, TypeVar

from feint.agents.about import About
from feint.channels.threat import Epsilon, Threat
from feint.support.choices import Harm
from feint.support.errors import Reason, UsageError
from feint.support.notes import Note
from feint.support.plain import to_plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from feint.channels.attack import Attack

Verdict = Literal["robust", "not robust", "undecided"]
Bounds = tuple[float, float]


@dataclass(frozen=True)
class Values:
    """The least and the greatest value of a property over all that is left open.

    A direction is None if it was not asked for, or if only its `bounds` are known.
    """

    min: float | None = None
    max: float | None = None
    states: int = 0
    bounds: dict[str, Bounds] = field(default_factory=dict)
    """For each direction that the run could not finish: the interval that it has proved."""
    exact: dict[str, Fraction | float] = field(default_factory=dict)
    """By direction, if the value was computed exactly; a float is an infinity."""

    def to_json(self) -> dict[str, Any]:
        exact = {direction: str(value) for direction, value in self.exact.items()}
        return _plain(vars(self) | {"exact": exact})


@dataclass(frozen=True)
class Effect:
    """The values under one attack or threat, and how far they lie from the clean ones."""

    values: Values
    impact: float | None
    impact_bounds: Bounds | None = None
    """In place of `impact`, if the run could not finish or both values are infinite."""
    miss_probability: float | None = None
    """For R [ F ]: the greatest probability of never reaching the target, unless it is 0."""
    moves: Literal["up", "down"] | None = None
    """Which way the impact goes. FGSM and noise may move a value to the policy's benefit."""
    opposite: Effect | None = None
    """As in `Result`."""
    clean: Values | None = None
    """For an `opposite` effect: the clean value in its direction."""

    def to_json(self) -> dict[str, Any]:
        return _plain(self.values.to_json() | vars(self) | {"values": None})


@dataclass(frozen=True)
class SampledDrop:
    """The static reward impact: the mean clean return minus the mean attacked return."""

    drop: float
    low: float
    high: float
    """With `low`, a 95% confidence interval."""
    episodes: int


@dataclass(frozen=True)
class FeatureImpact:
    """One row of an impact table."""

    feature: str
    epsilon: float
    fgsm: Effect | None
    """Under FGSM on this feature alone, if it has a gradient. Its impact is the property impact."""
    verified: Effect | None = None
    """The worst case through this feature. None for a property with a nested operator."""
    sri: SampledDrop | None = None
    noise: Effect | None = None
    """With no adversary: under uniform noise of the same size on this feature."""

    @property
    def impact(self) -> float | None:
        return self.fgsm.impact if self.fgsm else None

    def to_json(self) -> dict[str, Any]:
        head = {"feature": self.feature, "epsilon": self.epsilon}
        rest = {"verified": self.verified, "sri": self.sri, "noise": self.noise}
        return _plain(head | (self.fgsm.to_json() if self.fgsm else {}) | rest)


@dataclass(frozen=True)
class Step:
    state: dict[str, int | bool]
    shown: dict[str, float]
    """The features that the attacker perturbs here, as the policy observes them."""
    clean_action: str | None
    """None where the policy has no say. For a stochastic policy, its likeliest action."""
    action: str | None
    """The label of the choice taken; None if it has none, and in the last step of a run."""
    labels: tuple[str, ...] = ()
    """The model's labels that hold in the state."""


@dataclass(frozen=True)
class Run:
    """The likeliest run that shows the damage."""

    steps: tuple[Step, ...]
    probability: float
    loops_to: int | None = None
    """The step from which the run repeats for ever, if it does."""
    is_cut: bool = False
    """Whether the run goes on beyond the steps that are listed."""

    def to_json(self) -> dict[str, Any]:
        return _plain(vars(self) | {"steps": [_plain(vars(step)) for step in self.steps]})


@dataclass(frozen=True)
class Starts:
    """The initial states, as `count_starts` counts them."""

    total: int
    violating: int | None
    """How many break the threshold; None if there is no threshold, or if some are undecided."""

    def to_json(self) -> dict[str, Any]:
        return _plain(vars(self))


@dataclass(frozen=True)
class Estimate:
    """The mean of sampled runs, with a 95% interval. A run that was cut off widens that."""

    mean: float | None
    """The mean of the runs that were not cut off, if there are any."""
    low: float
    high: float
    runs: int

    def to_json(self) -> dict[str, Any]:
        return dict(to_plain(vars(self)))


@dataclass(frozen=True)
class CriticalState:
    """A state that carries some of the damage of the optimal attack."""

    state: dict[str, int | bool]
    share: float
    """Its part of the impact: the probability of each attacked visit, times what the forced action
    loses against the clean one if no attack follows. The gain from staying in a cycle for ever is
    credited to that cycle.
    """
    visits: float
    """The expected number of visits. Staying in a cycle for ever counts as one visit."""
    shown: dict[str, float]
    clean_action: str | None
    action: str | None
    """The action that the most damaging attack here forces, with the observation in `shown`."""
    labels: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return _plain(vars(self))


@dataclass(frozen=True)
class Strike:
    """A leaf of a small decision tree: where the optimal attack strikes, and how."""

    where: tuple[str, ...]
    """Conditions on the variables that all hold there."""
    attacked: float
    """The share of the visits to these states on which it strikes."""
    offset: dict[str, float]
    action: str | None
    """The action that its most common attack there forces, by adding `offset`."""
    share: float
    """The sum of the shares of these states."""

    def to_json(self) -> dict[str, Any]:
        return dict(to_plain(vars(self)))


class Evidence(Protocol):
    def attack(self, direction: str | None) -> Attack: ...
    def run(self, direction: str | None) -> Run: ...
    def values_at(self, state: Mapping[str, int | bool]) -> tuple[Values, Values]: ...


@dataclass(frozen=True)
class Result:
    """The answer for one property. What does not apply to the analysis is None or empty.

    Each analysis returns a subclass, which says what it always has. A result is neither true nor
    false: test its `robust` or its `verdict`.
    """

    analysis: Literal["check", "verify", "impact", "radius", "replay"]
    property: str
    name: str | None = None
    """The property's name in its file."""
    threat: Threat | None = None
    clean: Values | None = None
    attacked: Values | None = None
    impact: float | None = None
    impact_bounds: Bounds | None = None
    """In place of `impact`, if the run could not finish or both values are infinite."""
    direction: Literal["min", "max"] | None = None
    """The direction of the greater impact."""
    alpha: float | None = None
    verdict: Verdict | None = None
    """If α was given or the property has a threshold; with both, both must hold."""
    robust: bool | None = None
    """The verdict as a boolean; None if there is none or it is undecided."""
    complete: bool = True
    """False if a limit left some value as bounds, or the verdict undecided."""
    limit_reached: bool = False
    """Whether the limit on states, time or memory cut some of the work short."""
    budget: int | None = None
    by_budget: dict[str, list[float]] = field(default_factory=dict)
    """By direction, the value for 0, 1, … `budget` attacked steps."""
    by_budget_bounds: dict[str, list[Bounds]] = field(default_factory=dict)
    """In place of `by_budget`, if the run could not finish."""
    miss_probability: float | None = None
    """For R [ F ]: the greatest probability of never reaching the target, unless it is 0."""
    expected_attacks: Values | None = None
    """The expected number of timed attacks, until the property is decided or its steps run out."""
    features: tuple[FeatureImpact, ...] = ()
    fgsm_all: dict[Epsilon, Effect] = field(default_factory=dict)
    """By ε: FGSM on all the chosen features at once."""
    best: str | None = None
    """The feature with the greatest property impact: the property impact attack.

    If FGSM is left out for some feature, the worst cases decide.
    """
    radius: float | None = None
    """The greatest ε that was proved robust."""
    radius_limit: int | None = None
    """Where the search ends. If `radius` equals it, the true radius may be greater."""
    by_epsilon: dict[float, Effect] = field(default_factory=dict)
    """The worst case for each ε that the search for the radius tried."""
    confirmed: bool | None = None
    """Whether a replay gave the value that its file states."""
    near_ties: int = 0
    """The number of states in which the action depended on scores within 1e-5 of each other."""
    notes: tuple[Note, ...] = ()
    """What a reader must know to interpret the values, as sentences."""
    queries: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    """Under the keys parse, explore, policy, solve and total."""
    limit: Reason | None = None
    """Which limit that was, if `limit_reached`."""
    starts: Starts | None = None
    start: dict[str, int | bool] | None = None
    """An initial state that breaks the threshold, if the model has an initial condition."""
    counterexample: Run | None = None
    """A run from `start` to a state that the property forbids."""
    best_tied: tuple[str, ...] = ()
    """If several features are as good as `best`: all of them."""
    moves: Literal["up", "down"] | None = None
    """Which way the impact goes, unless it is 0."""
    faults: tuple[str, ...] = ()
    """The sensor faults under which `attacked` holds."""
    error: str | None = None
    """Why the command line could not take this property, while it answered the others."""
    radius_bounds: Bounds | None = None
    """Under real offsets: `radius`, and the least ε with an attack, which may be infinite."""
    estimate: Estimate | None = None
    """From sampled runs. It proves nothing."""
    critical: tuple[CriticalState, ...] = ()
    """Under `explain`: the states with the greatest share of the impact, in falling order."""
    strikes: tuple[Strike, ...] = ()
    """Under `explain`: where and how the attack strikes, in a few lines."""
    cost: Literal["size"] | None = None
    """If `budget` bounds the sum of the offsets, and not the attacked steps."""
    _evidence: Evidence | None = field(default=None, repr=False, compare=False)
    about: About | None = None
    """The policy, how it is run, and the kind of offsets."""
    harm: Harm | None = None
    """The harmful direction, if `harm` or a threshold names it."""
    opposite: Effect | None = None
    """Against the property's direction, if that is within α and no `harm` was named."""
    fails_clean: bool | None = None
    """True if the threshold is proved to be broken with no attack."""

    def __post_init__(self) -> None:
        if self.about and self.threat:
            object.__setattr__(self, "about", replace(self.about, offsets=self.threat.offsets))

    def __bool__(self) -> NoReturn:
        refuse_truth_value()

    def attack(self, direction: str | None = None) -> Attack:
        """The optimal attack of a `verify`, by default in the direction of the greater impact.

        A result does not keep the explored model. Unless the call's `cache` still holds it, this
        explores it again.

        Raises:
            UndecidedError: the run ended at a limit, or no single attack is optimal.
            UsageError: this is not a result of `verify`, or it was made under a tie tolerance.
        """
        return self._verified().attack(direction)

    def run(self, direction: str | None = None) -> Run:
        """The likeliest damaging run under `attack(direction)`."""
        return self._verified().run(direction)

    def value_at(self, state: Mapping[str, int | bool], *, attacked: bool = True) -> Values:
        """The worst case of a `verify`, or else its clean value, for runs that begin in `state`.

        They have the full step bound and budget before them. Each call explores from there.

        Raises:
            UsageError: `state` lacks a variable, or a value is out of range.
        """
        return self._verified().values_at(state)[attacked]

    def to_json(self) -> dict[str, Any]:
        """One entry of the `results` that --json prints."""
        hidden = dict.fromkeys(("_evidence", "queries", "seconds"))
        lists = {"fgsm_all": _by_epsilon(self.fgsm_all), "by_epsilon": _by_epsilon(self.by_epsilon)}
        entry = _plain(vars(self) | hidden | lists)
        return entry | {"robust": None} if self.verdict == "undecided" else entry

    def plot(self) -> Figure:
        """The impact map, the budget curve, or the clean and the attacked values."""
        from feint.report.figures import plot

        return plot(self)

    def _repr_html_(self) -> str | None:
        from feint.report.notebook import to_html

        return to_html(self)

    def __getstate__(self) -> dict[str, Any]:
        # The evidence holds the policy, which stays in its process.
        return vars(self) | {"_evidence": None}

    def _verified(self) -> Evidence:
        if self._evidence is None:
            raise UsageError("Only the result of `verify`, where it was computed, has an attack.")
        return self._evidence


class CheckResult(Result):
    """The result of `check`. It has `clean`, or an `estimate` if it was sampled."""


class VerifyResult(Result):
    """The result of `verify`, which always has the fields below."""

    threat: Threat
    clean: Values
    attacked: Values
    direction: Literal["min", "max"]
    about: About


class ImpactResult(Result):
    """The result of `impact`. It always has `threat`, `clean`, `features` and `about`."""

    threat: Threat
    clean: Values
    about: About


class RadiusResult(Result):
    """The result of `radius`, which always has `by_epsilon` and the fields below."""

    threat: Threat
    clean: Values
    radius_limit: int
    about: About


class ReplayResult(Result):
    """The result of `replay`. It always has `threat`, `attacked`, `direction` and `about`."""

    threat: Threat
    attacked: Values
    direction: Literal["min", "max"]
    about: About


R = TypeVar("R", bound=Result)


def refuse_truth_value() -> NoReturn:
    """`if result:` would pass for "not robust" too."""
    raise UsageError(
        "A result is neither true nor false. Test `result.robust`, or compare `result.verdict`."
    )


def _by_epsilon(effects: Mapping[Any, Effect]) -> list[dict[str, Any]]:
    return [{"epsilon": epsilon} | effect.to_json() for epsilon, effect in effects.items()]


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that apply, as JSON holds them."""
    return {
        key: to_plain(value) for key, value in fields.items() if value not in (None, {}, (), [])
    }
