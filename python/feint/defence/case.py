"""What `shield` and `harden` share: their checked arguments, and the verifier as their judge."""

from __future__ import annotations

import dataclasses
import os
from typing import Any, Literal, cast

from msgspec.structs import replace

from feint.agents.about import About
from feint.agents.cache import Cache
from feint.agents.policy import Policy
from feint.analysis.check import check
from feint.analysis.verify import verify
from feint.channels.adversary import Adversary
from feint.channels.channel import NOBODY
from feint.channels.fgsm import FGSM
from feint.channels.threat import Threat
from feint.defence.game import MAX_PAIRS, Constraint, Game, memoryless_bytes
from feint.defence.properties import Agenda, Properties
from feint.defence.results import OtherProperty
from feint.engine.call import Call
from feint.engine.full_model import FullModel
from feint.engine.goal import Goal
from feint.engine.options import Options
from feint.engine.plan import plan
from feint.engine.problem import Problem
from feint.engine.run import explorer_for
from feint.engine.scope import scope_of
from feint.engine.summary import about
from feint.frontends.model import Model
from feint.ir.query import Query
from feint.results.result import Result, Values, Verdict
from feint.support.errors import FeintError, LimitError, Reason, UndecidedError, UsageError
from feint.support.files import PathLike, check_output
from feint.support.notes import Note, NoteKind, note_of
from feint.support.progress import Progress


class Case:
    """A policy to defend. The search for a defence gets `share` of the time."""

    def __init__(
        self,
        model: Model,
        policy: Policy,
        query: Properties,
        threat: Threat,
        keep: Properties,
        out: PathLike | None,
        options: Options,
        task: Literal["shield", "harden"],
        share: float,
    ) -> None:
        self._cache = options.get("cache") or Cache()
        call = Call(model, options | {"cache": self._cache})
        self.watch, log = call.watch, call.log
        purpose = "A shield" if task == "shield" else "Hardening"
        if not isinstance(threat, Threat):
            raise UsageError(
                f'{purpose} needs a Threat, such as feint.Threat(["fuel"], epsilon=1).'
            )
        self.model, self.agenda = model, Agenda.of(model, query, keep, purpose)
        self.query = self.agenda.defended
        (self.direction,) = self.query.directions
        self.goal = Goal.against(self.query)
        agent = call.agent(policy, self.query.program, threat.margin)
        adversary = Adversary(agent, threat)
        problem = Problem(self.query.program, adversary, agent, self.query, task)
        plan(problem, call.settings)
        self.matched, self.allowed = agent.policy.matched, adversary.allowed
        if out is not None:
            files = [each for each in (query, keep) if isinstance(each, str | os.PathLike)]
            weights = getattr(policy.network, "weight_files", ())
            check_output(out, model.path, policy.path, *weights, *files)
        self._searching = self.watch.part(share)
        explorer = explorer_for(replace(problem, channel=NOBODY), call)
        self.explorer = replace(explorer, watch=self._searching)
        self._options, self.listener = options, options.get("progress")
        self._kept = self.agenda.goals(model)
        self._last_limit: Reason | None = None
        self.notes: list[Note] = []
        log.stop_reporting()

    def allot(self, share: float) -> None:
        """Give the search this share of the time that is left."""
        self._searching = self.watch.part(share)

    def poll(self) -> None:
        """Raises LimitError when the search has used its share."""
        if limit := self._searching.exceeded():
            described = self.watch.describe(limit)
            raise LimitError(f"The search stopped early, at {described}.", reason=limit)

    def report(self, text: str, done: int = 0, total: int = 0) -> None:
        if self.listener:
            self.listener(Progress(text, seconds=self.watch.elapsed(), done=done, total=total))

    def note(self, sentence: str, kind: NoteKind = "remark") -> None:
        self.notes.append(Note(sentence, kind))

    def about(self) -> About:
        return dataclasses.replace(about(self.explorer), offsets=self.allowed.threat.offsets)

    def options(self, policy: Policy | None = None, **more: Any) -> Options:
        """The options for the next analysis, with the time that is left as its timeout."""
        more.setdefault("cache", self._cache if policy is self.matched.policy else None)
        if self.watch.timeout is not None:
            self.watch.check()
            more["timeout"] = self.watch.timeout - self.watch.elapsed()
        return self._options | cast(Options, more)

    def require_goal(self, purpose: str) -> Goal:
        if self.goal is None:
            raise UsageError(
                f"{purpose} can't defend {self.query.text}. It takes F, G or U over state "
                "conditions, with or without an upper step bound, and sums and means of a reward."
            )
        return self.goal

    def keep_clean_value(self, threshold: float) -> None:
        """Let planning treat a bound on the defended property's clean value as a kept one."""
        self._kept += [(self.goal, threshold)] if self.goal else []

    def full_model(self) -> FullModel:
        self.report("exploring the full model")
        scope = scope_of(self.query.objective)
        rewards = [goal.structure for goal, _ in self._kept if goal.structure is not None]
        scope = replace(scope, rewards=tuple(dict.fromkeys((*scope.rewards, *rewards))))
        full = FullModel.for_planning(self.explorer, scope)
        offsets = self.allowed.neighbourhood.size
        if len(full.states) * offsets <= MAX_PAIRS:  # Otherwise `view_table` refuses first.
            self.watch.require_room(memoryless_bytes(full, int(offsets)), "Planning")
        return full

    def constraints(self, game: Game) -> list[Constraint]:
        return [Constraint(game, goal, threshold, self.poll) for goal, threshold in self._kept]

    def check(
        self, policy: Policy, query: Query, attack: FGSM | None = None, **more: Any
    ) -> Result:
        return check(self.model, policy, query, attack, **self.options(policy, **more))

    def verify(self, policy: Policy, threat: Threat | None = None, **more: Any) -> Result:
        threat = threat or self.allowed.threat
        # A threshold would let the search of a wide threat end before it has the value.
        query = dataclasses.replace(self.query, threshold=None)
        result = verify(self.model, policy, query, threat, **self.options(policy, **more))
        self._last_limit = result.limit
        return result

    def verdict(self, policy: Policy, **more: Any) -> Verdict | None:
        """Whether the defended property's threshold holds under attack; None if it has none."""
        if self.query.threshold is None:
            return None
        self.report("checking the threshold")
        try:
            options = self.options(policy, **more)
            return verify(self.model, policy, self.query, self.allowed.threat, **options).verdict
        except UndecidedError as error:
            self.notes.append(note_of(error, "The threshold was not checked."))
            return "undecided"

    def value(self, values: Values | None) -> float:
        """The value in the attacker's direction. Raises LimitError if a limit hid it."""
        value: float | None = getattr(values, self.direction, None)
        if value is None:
            limit = self._last_limit
            cause = "a limit"
            if limit and limit != Reason.SIZE_LIMIT:
                cause = self.watch.describe(limit)
            raise LimitError(f"Verifying reached {cause} before it had a value.", reason=limit)
        return value

    def broken(self, policy: Policy, **more: Any) -> Query | None:
        """A kept property that is not proved to hold."""
        kept = self.agenda.kept
        return next((each for each in kept if not self.check(policy, each, **more).robust), None)

    def compare(self, before: Policy, after: Policy, **more: Any) -> tuple[OtherProperty, ...]:
        """The clean values of the other properties. Only `after` gets `more` as options."""
        self.report("checking the other properties")
        rows, kept = [], self.agenda.kept
        for each in (*kept, *self.agenda.shown):
            try:
                old, new = self.check(before, each).clean, self.check(after, each, **more).clean
            except FeintError as error:
                self.notes.append(note_of(error, f"{each.text} is left out."))
                continue
            assert old is not None and new is not None
            rows.append(OtherProperty(each.text, each.name, old, new, each in kept))
        return tuple(rows)
