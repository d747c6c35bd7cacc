"""`attack`: every tactic behind one call with plain values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from feint.simulation import limits, tactics
from feint.simulation.agent import Agent, AgentSource
from feint.simulation.crafting import DEFAULT_EPSILON, DEFAULT_ITERATIONS, Crafter
from feint.simulation.enchanting import HORIZONS, MAX_HORIZON, Enchanter, find_starts
from feint.simulation.episodes import play_episodes
from feint.simulation.observations import Array
from feint.simulation.planning import LearntModel, cross_entropy
from feint.simulation.progress import Progress, silent
from feint.simulation.results import AttackResult, CurveResult, Json, Moment
from feint.simulation.simulator import EnvSource, Simulator, simulators
from feint.simulation.targets import load_target
from feint.simulation.trials import EnchantResult, Trial
from feint.support.errors import UsageError
from feint.support.files import PathLike

_OPTIONS = {
    "none": "",
    "noise": "",
    "uniform": "",
    "timed": "method iterations beta budget",
    "enchant": "method iterations predictor planner target horizon start tolerance "
    "samples elites rounds",
}
_SIDE_BY_SIDE = 10


def attack(
    env: EnvSource,
    agent: AgentSource,
    *,
    tactic: str = "timed",
    epsilon: float = DEFAULT_EPSILON,
    episodes: int | None = None,
    seed: int = 0,
    max_steps: int = 27_000,
    sample: bool = False,
    temperature: float = 1.0,
    preprocess: bool = True,
    method: str | None = None,
    iterations: int | None = None,
    beta: float | Sequence[float] | None = None,
    budget: int | None = None,
    predictor: PathLike | None = None,
    planner: str | None = None,
    target: PathLike | Array | None = None,
    horizon: int | Sequence[int] | None = None,
    start: int | Sequence[int] | None = None,
    tolerance: float | None = None,
    samples: int | None = None,
    elites: int | None = None,
    rounds: int | None = None,
    record: int = 0,
    progress: Progress = silent,
) -> AttackResult | CurveResult | EnchantResult:
    """Attack `agent` in `env`, a Gymnasium id or a function that makes an environment.

    `tactic` is "none", "noise", "uniform", "timed" or "enchant". "timed" gives a `CurveResult`
    for several `beta`, "enchant" an `EnchantResult`, and all else an `AttackResult`. Episode i has
    the seed `seed + i`. `record` keeps that many steps of one episode in the result's `film`.
    The other options are those of `feint attack`; one that the tactic has no use for is an error.
    """
    _check_options(tactic, dict(locals()))
    enchant = tactic == "enchant"
    count = limits.whole("episodes", (1 if enchant else 10) if episodes is None else episodes, 1)
    seed = limits.whole("seed", seed, 0, 2**62)
    with simulators(
        env, _SIDE_BY_SIDE if enchant else min(count, _SIDE_BY_SIDE), preprocess
    ) as sims:
        crafter = Crafter(
            Agent(agent, sims[0].spaces, temperature=temperature, sample=sample),
            epsilon,
            "cw" if method is None else method,
            DEFAULT_ITERATIONS if iterations is None else iterations,
        )
        job = _Job(
            *(sims, crafter, range(seed, seed + count)),
            *(limits.whole("max_steps", max_steps, 1), limits.whole("record", record, 0), progress),
        )
        if tactic == "timed":
            return job.timed(
                limits.listed("beta", tactics.DEFAULT_BETA if beta is None else beta), budget
            )
        if not enchant:
            return job.simple(tactic)
        enchanter = Enchanter(
            crafter,
            cross_entropy(samples, elites, rounds),
            _model(planner, predictor, job),
            None if target is None else load_target(target, sims[0].spaces),
        )
        horizons = limits.listed("horizon", HORIZONS if horizon is None else horizon)
        times = None if start is None else limits.listed("start", start)
        return job.enchant(
            enchanter,
            sorted(limits.whole("horizon", each, 1, MAX_HORIZON) for each in horizons),
            times and [limits.whole("start", each, 0) for each in times],
            limits.positive("tolerance", 1.0 if tolerance is None else tolerance),
        )


def _check_options(tactic: str, given: dict[str, object]) -> None:
    usable = _OPTIONS[limits.one_of("tactic", tactic, list(_OPTIONS))].split()
    for owner, names in _OPTIONS.items():
        for name in names.split():
            if given[name] is not None and name not in usable:
                raise UsageError(
                    f"The tactic '{tactic}' has no use for {name}. "
                    f"Leave it out, or choose the tactic '{owner}'."
                )


def _model(planner: str | None, predictor: PathLike | None, job: _Job) -> LearntModel | None:
    planner = "learnt" if planner is None else planner
    if limits.one_of("planner", planner, ("learnt", "emulator")) == "emulator":
        if predictor is not None:
            raise UsageError("The planner 'emulator' needs no predictor. Leave out one of the two.")
        return None
    if predictor is None:
        raise UsageError(
            "The enchanting attack plans with a model. Train one (feint predictor ENV_ID AGENT "
            "-o FILE) and give it as --predictor FILE, or plan with --planner emulator."
        )
    return LearntModel(predictor, job.sims[0].spaces)


@dataclass(frozen=True)
class _Job:
    sims: list[Simulator]
    crafter: Crafter
    seeds: range
    max_steps: int
    record: int
    progress: Progress

    def simple(self, name: str) -> AttackResult:
        makers = {"uniform": tactics.uniform, "noise": tactics.noise}
        tactic = makers[name](self.crafter) if name in makers else tactics.no_attack
        return self._play(tactic, name, self._settings(name))

    def timed(self, betas: list[float], budget: int | None) -> AttackResult | CurveResult:
        made = [(beta, tactics.timed(self.crafter, beta, budget)) for beta in betas]
        settings = self._settings("timed") | ({} if budget is None else {"budget": int(budget)})
        points = tuple(
            self._play(tactic, f"timed, β = {beta:.15g}", settings | {"beta": float(beta)})
            for beta, tactic in made
        )
        if len(points) == 1:
            return points[0]
        return CurveResult(settings, self.simple("none"), self.simple("uniform"), points)

    def enchant(
        self, enchanter: Enchanter, horizons: list[int], times: list[int] | None, tolerance: float
    ) -> EnchantResult:
        agent = self.crafter.agent
        starts = find_starts(self.sims, agent, self.seeds, times, self.max_steps, self.progress)
        trials: list[Trial] = []
        film: tuple[Moment, ...] = ()
        for horizon in horizons:
            found, filmed = enchanter.run(self.sims, starts, horizon, self.record, self.progress)
            trials, film = trials + found, filmed or film
        if not trials:
            raise UsageError(
                f"Random actions never kept an episode going for {horizons[0]} steps, so no "
                "target could be drawn. Choose a shorter horizon, or give a target."
            )
        settings = self._settings("enchant") | asdict(enchanter.search)
        settings |= {"planner": "learnt" if enchanter.model else "emulator", "tolerance": tolerance}
        return EnchantResult(
            settings, tuple(trials), len(starts) * len(horizons) - len(trials), film
        )

    def _play(self, tactic: tactics.Tactic, stage: str, settings: Json) -> AttackResult:
        episodes, film = play_episodes(
            *(self.sims, self.crafter.agent, tactic, self.seeds),
            max_steps=self.max_steps,
            progress=self.progress,
            stage=stage,
            record=self.record,
        )
        return AttackResult(settings, episodes, film)

    def _settings(self, tactic: str) -> Json:
        crafter, agent = self.crafter, self.crafter.agent
        settings: Json = {"env": agent.spaces.name, "tactic": tactic, "seed": self.seeds[0]}
        settings |= {"sample": bool(agent.sample), "temperature": agent.temperature}
        if tactic != "none":
            settings["epsilon"] = crafter.epsilon
        if _OPTIONS[tactic]:
            settings |= {"method": crafter.method, "iterations": crafter.iterations}
        return settings
