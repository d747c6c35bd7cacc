"""The loop of hardening: train, verify, and keep the best."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from feint.analysis.check import check
from feint.analysis.results import Result
from feint.analysis.verify import verify
from feint.defence.hardening.adversarial import AdversarialTraining
from feint.defence.hardening.methods import Case, CounterexampleTraining, Method, TableDistillation
from feint.defence.results import Verified
from feint.explore.cache import Cache
from feint.explore.goal import Goal
from feint.model.query import Probability, Query
from feint.policies.policy import Policy
from feint.solver.solve import TOLERANCE
from feint.support.errors import LimitError, UndecidedError
from feint.support.progress import Listener, Progress
from feint.threats.threat import Threat
from feint.training.candidates import exported, keep, value_of


class HardeningLoop:
    """The rounds of one call, and the best policy that they have verified."""

    def __init__(
        self,
        case: Case,
        pia: AdversarialTraining | None,
        out: Path,
        max_clean_loss: float | None,
        status: Listener,
    ) -> None:
        self._case, self._out, self._max_clean_loss, self._status = (
            case,
            out,
            max_clean_loss,
            status,
        )
        self._pia = pia
        (self.direction,) = case.query.directions
        self._sign = 1 if self.direction == "max" else -1
        self.history: list[dict[str, float]] = []
        self.notes: list[str] = []
        self.is_improved, self.is_complete = False, True
        self._report("verifying the policy")
        self._latest = self._verify(case.matched.policy, case.allowed.threat)
        self._given = self.best = self._values(case.matched.policy)

    def train(self) -> None:
        case = self._case
        self._report("planning")
        with exported(case.network, case.matched, 1) as unchanged:
            keep(unchanged, self._out)
        try:
            self._rounds(self._pia or _optimal_method(case))
        except UndecidedError as limit:
            self.notes.append(str(limit))
            self.is_complete = False
        if not self.is_improved:
            self.notes.append("No round did better, so the file holds the given policy's weights.")
        elif not _demands_progress(case.query):
            self.notes.append(
                "Doing nothing may satisfy this property. Verify that the new policy still does "
                "its job."
            )

    def by_feature(self, policy: Policy, values: Verified) -> Verified:
        """A feature outside the threat is attacked with the threat's greatest ε."""
        self._report("verifying each feature")
        threat, cache = self._case.allowed.threat, Cache()
        worst: dict[str, float | None] = {}
        for name in self._case.matched.features:
            worst[name] = None
            with suppress(UndecidedError):
                alone = Threat(
                    [name], threat.epsilons.get(name) or threat.epsilon, clip=threat.clip
                )
                worst[name] = value_of(self._verify(policy, alone, cache).attacked, self.direction)
        self.is_complete &= None not in worst.values()
        return replace(values, by_feature=worst)

    def _rounds(self, method: Method) -> None:
        case = self._case
        for done in range(case.rounds):
            if self._is_perfect() or not method.apply(done, self._latest):
                break
            if not done:
                self.notes.append(method.note)
            with exported(case.network, case.matched, case.options().get("threads")) as candidate:
                self._latest = self._verify(candidate, case.allowed.threat)
                values = self._values(candidate)
                if self._is_better(values):
                    keep(candidate, self._out)
                    self.best, self.is_improved = values, True
            self.history.append({"clean": values.clean, "attacked": values.attacked})
            self._report(f"worst case {values.attacked:.4g}, best {self.best.attacked:.4g}")

    def _is_perfect(self) -> bool:
        is_probability = isinstance(self._case.query.objective, Probability)
        return is_probability and self.best.attacked == (0 if self.direction == "max" else 1)

    def _is_better(self, values: Verified) -> bool:
        """By the worst case, and where that is the same, by the clean value and then under FGSM."""
        loss = self._sign * (values.clean - self._given.clean)
        if self._max_clean_loss is not None and loss > self._max_clean_loss + TOLERANCE:
            return False
        for name in ("attacked", "clean", "fgsm") if self._pia else ("attacked", "clean"):
            new: float = getattr(values, name)
            old: float = getattr(self.best, name)
            if not math.isclose(new, old, rel_tol=TOLERANCE, abs_tol=TOLERANCE):
                return self._sign * new < self._sign * old
        return False

    def _verify(self, policy: Policy, threat: Threat, cache: Cache | None = None) -> Result:
        options = self._case.options() | {"cache": cache}
        return verify(self._case.model, policy, self._case.query, threat, **options)

    def _values(self, policy: Policy) -> Verified:
        """Of the policy that was verified last."""
        case, result, fgsm = self._case, self._latest, None
        if self._pia:
            checked = check(case.model, policy, case.query, self._pia.attack, **case.options())
            fgsm = value_of(checked.attacked, self.direction)
        clean, attacked = (value_of(v, self.direction) for v in (result.clean, result.attacked))
        return Verified(clean, attacked, {}, fgsm)

    def _report(self, text: str) -> None:
        if self._status:
            self._status(Progress(text, done=len(self.history), total=self._case.rounds))


def _optimal_method(case: Case) -> Method:
    if (goal := Goal.against(case.query)) is None:
        return CounterexampleTraining(
            case, "The property needs memory, which a table does not have."
        )
    try:
        return TableDistillation(case, goal)
    except LimitError:
        case.poll()
        return CounterexampleTraining(
            case, "The model has too many states or views to plan a table."
        )


def _demands_progress(query: Query) -> bool:
    """Whether the policy must reach a target: a taxi that parks never runs out of fuel."""
    goal = Goal.against(query)
    return goal is not None and (goal.must_arrive or (goal.structure is None and goal.sign > 0))
