"""The one place that refuses a combination, and that picks the methods for all others.

Each refusal has its reason in the mathematics or in the cost. docs/combinations.md is made from
this file.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from feint.agents.agent import Agent
from feint.agents.memory.stack import FrameStack
from feint.channels.adversary import Adversary, Bounded
from feint.channels.channel import NOBODY, Channel
from feint.channels.controller import Controller, Enumeration
from feint.channels.searches import WholeSearch
from feint.channels.threat import decimal_hint
from feint.engine import bracketing
from feint.engine.explorer import NO_FRACTIONS
from feint.engine.problem import Problem
from feint.engine.safety_search import is_safety
from feint.engine.scope import scope_of
from feint.ir import formulas
from feint.ir.program import Op
from feint.ir.query import (
    CumulativeReward,
    DiscountedReward,
    InstantReward,
    Probability,
    Query,
    ReachReward,
    RewardBounded,
    TotalReward,
)
from feint.support.errors import FeintError, UndecidedError, UsageError
from feint.support.settings import Settings
from feint.support.spelling import setting

Method = Literal["enumerate", "list", "search", "witness"]
"""How the options of a state are found: the core shows the policy a box of views; Python lists the
channel's views; a search finds witnesses and excludes the rest; or a sample gives witnesses."""

SampledReward = ReachReward | CumulativeReward | InstantReward | DiscountedReward | TotalReward


class Plan(Struct, frozen=True):
    method: Method
    slices: bool
    """Whether variables that cannot matter may be left out."""
    searches_safety: bool
    """Whether to look for one violating run, or a proof that there is none, before solving."""


def plan(problem: Problem, settings: Settings) -> Plan:
    """Raises the reason why there is none."""
    for refusal in _refusals(problem, settings):
        raise refusal
    channel, query = problem.channel, problem.query
    method = _method(problem.agent, channel, settings) if problem.agent else "enumerate"
    slices = problem.task in ("solve", "sample") and query is not None
    searches_safety = (
        problem.task == "solve"
        and query is not None
        and is_safety(query)
        and method in ("enumerate", "list")
        and problem.alpha is None
        and channel.budget is None
        and problem.world.initial_weights is None
        and settings.uses("safety-search")
        and settings.uses("early-stop")
    )
    return Plan(method, slices and not channel.reads_any_variable, searches_safety)


def controller_for(
    agent: Agent, channel: Channel, settings: Settings, related: Sequence[Controller] = ()
) -> Controller:
    """A search takes over what `related` controllers, for other ε, have found."""
    method = _method(agent, channel, settings)
    match method, channel:
        case "enumerate", _:
            allowed = channel.allowed if isinstance(channel, Adversary) else None
            return Enumeration(agent, channel, allowed, settings)
        case "search", Adversary() as adversary if adversary.allowed.is_box:
            return WholeSearch(agent, adversary)
        case "search", Adversary() as adversary:
            from feint.channels.real_search import RealSearch

            return RealSearch(agent, adversary, settings, related)

    from feint.channels.listing import Listing

    if method == "witness":
        trait = "policy is stochastic" if agent.is_stochastic else "agent has a memory"
        return Listing(agent, channel, obstacle=f"the {trait}")
    return Listing(agent, channel)


def _method(agent: Agent, channel: Channel, settings: Settings) -> Method:
    if not isinstance(channel, Adversary):
        return "enumerate" if channel is NOBODY and agent.is_greedy else "list"
    if not channel.allowed.is_finite:
        return "search" if agent.is_greedy else "witness"
    if not (agent.is_greedy and channel.allowed.is_box and channel.cost == "steps"):
        return "list"
    may_search = settings.uses("bracketing") and settings.uses("view-skipping")
    # Only enumeration meets every view that makes the policy pick a disabled action.
    may_search &= agent.policy.matched.on_disabled != "error"
    is_wide = channel.allowed.neighbourhood.size > bracketing.WIDE_FROM
    return "search" if may_search and is_wide else "enumerate"


def refuse_unverifiable(query: Query) -> None:
    """Refuse a property whose worst case over all attacks would mislead."""
    for refusal in _of_worst_case(query):
        raise refusal


def refuse_unseen_truncation(query: Query, model: str, time_limit: int | None) -> None:
    """Apart from `plan`, since an environment's time limit may show only as it is explored."""
    if time_limit is None or "truncated" not in query.labels:
        return
    if (horizon := scope_of(query.objective).horizon) is None or horizon >= time_limit:
        raise UsageError(
            f"{model} cuts each episode off after {time_limit:,} steps. That is not part of the "
            'model, so the label "truncated" would miss it. Bound the property by fewer steps. To '
            f'ask whether an episode lasts so long, write G<={time_limit} !"terminated".'
        )


def _refusals(problem: Problem, settings: Settings) -> Iterator[FeintError]:
    if problem.channel.is_adversary and problem.query:
        yield from _of_worst_case(problem.query)
    yield from map(UsageError, _of_pomdp(problem))
    yield from map(UsageError, _of_channel(problem, settings))
    yield from map(UsageError, _of_task(problem, settings))
    if problem.query:
        yield from (UsageError(text, argument="query") for text in _of_query(problem))
    if settings.exact and problem.agent and problem.agent.is_stochastic:
        yield UndecidedError(NO_FRACTIONS)


def _of_worst_case(query: Query) -> Iterator[UsageError]:
    if formulas.has_nested_operator(query.objective):
        yield UsageError(
            f"The property {query.text} is not a single operator without a nested one. Each part "
            "would be checked against a different attacker, which can give a false 'robust'. Use "
            "check or impact, where the attack is fixed. The only filters that work here are min, "
            'max and forall over "init".',
            argument="query",
        )
    if query.threshold and (query.threshold.relation[0] == "<") != (query.directions == ("max",)):
        yield UsageError(
            f"The property {query.text} asks whether some attack meets the bound, so 'robust' "
            f"would mislead. Leave out '{query.directions[0]}' to ask whether every attack does.",
            argument="query",
        )


def _of_pomdp(problem: Problem) -> Iterator[str]:
    world, agent = problem.world, problem.agent
    if world.observables is None:
        return
    if agent is None:
        yield (
            f"{world.source} is a pomdp, which needs a policy: the best choices of its MDP would "
            "see the hidden variables. Give one, or declare the model an mdp without observables."
        )
    elif problem.task in ("shield", "harden"):
        nodes = (world.nodes[node] for node in world.observables.values())
        shown = {node.value for node in nodes if node.op == Op.VARIABLE}
        if not shown.issuperset(agent.policy.matched.variables):
            yield (
                "A defence plans on the variables that the policy's inputs read, and this pomdp "
                "hides some of those. Observe only its observable variables."
            )


def _of_channel(problem: Problem, settings: Settings) -> Iterator[str]:
    channel, agent, environment = problem.channel, problem.agent, problem.world.environment
    hint = decimal_hint(channel.threat)
    bends_reals = environment and environment.reals and channel.on_inputs
    if environment and environment.states and channel is not NOBODY and not bends_reals:
        rule = (
            "This environment's observation is a state's number, so a perturbed observation must "
            "also be a state"
        )
        if not channel.shows_whole_views:
            yield f"{rule}. Use integer offsets on its variables, with an integer ε."
        if environment.has_gaps:
            yield (
                f"{rule}, but some combinations of these variables are not states. Give variables "
                "that fill their ranges, or leave them out and attack `s`."
            )
    if agent and agent.about().shield is not None:
        if agent.policy.memories is not None:
            yield (
                "A shield stores one decision for each observation, so it can't be used with a "
                f"policy that has a memory. Leave out {setting('shield')}."
            )
        if not channel.shows_whole_views:
            yield (
                "A shield works only with integer offsets on variables, as it looks each "
                f"observation up in a table. Leave out {setting('shield')}.{hint}"
            )
        if settings.tie_tolerance:
            yield (
                "A shield stores one decision of the policy for each observation, so it takes no "
                f"tie tolerance. Leave out {setting('tie_tolerance')}."
            )
    if (
        settings.tie_tolerance
        and agent
        and not (agent.is_greedy or agent.policy.matched.stochastic)
    ):
        yield (
            "A tie tolerance is not supported for this kind of agent. Leave out "
            f"{setting('tie_tolerance')}."
        )
    network = agent.policy.matched.network if agent else None
    if channel.on_inputs and isinstance(network, FrameStack) and network.scaling:
        yield (
            "This frame stack is normalised after stacking, so a frame's inputs change as it moves "
            f"through the stack. Leave out {setting('perturb', 'inputs')}, and perturb the "
            "variables."
        )
    if channel.cost == "size" and channel.threat and channel.threat.offsets == "real":
        yield (
            f"{setting('cost', 'size')} needs integer offsets, as with real ones the remaining "
            f"budget has infinitely many values.{hint}"
        )
    if isinstance(channel, Bounded) and channel.is_timed:
        if not channel.allowed.is_box:
            yield (
                "A timed attack needs integer offsets on variables, under the norm linf or l1, as "
                f"it must know for certain which actions can be forced.{hint}"
            )
        if settings.tie_tolerance:
            yield (
                "A timed attack needs one action for each observation. Leave out "
                f"{setting('tie_tolerance')}."
            )


def _of_task(problem: Problem, settings: Settings) -> Iterator[str]:
    task, channel, agent = problem.task, problem.channel, problem.agent
    hint = decimal_hint(channel.threat)
    if settings.exact and task in ("sample", "build"):
        kind = (
            "Sampling gives only an estimate"
            if task == "sample"
            else ("An exported model holds floating-point numbers")
        )
        yield f"{kind}. Leave out {setting('exact', True)}."
    if settings.counts_starts and task == "sample":
        yield (
            "Sampling draws initial states at random, so it can't count them. Leave out "
            f"{setting('count_starts', True)}."
        )
    if settings.tie_tolerance and task in ("sample", "replay", "shield"):
        work = {"sample": "Sampling", "replay": "A replay", "shield": "A shield"}[task]
        yield (
            f"{work} uses the one action that this machine computes for each observation, so it "
            f"takes no tie tolerance. Leave out {setting('tie_tolerance')}."
        )
    if task == "build" and isinstance(channel, Bounded) and not channel.allowed.is_finite:
        yield (
            "An exported model needs integer offsets. With real ones, feint can't always decide "
            "whether the attacker can force an action, so there is no single model to "
            f"export.{hint}"
        )
    if task in ("shield", "harden") and agent and isinstance(channel, Bounded):
        work = "A shield" if task == "shield" else "Hardening"
        if not channel.allowed.is_box:
            yield (
                f"{work} needs integer offsets on variables, under the norm linf or l1, as it "
                f"plans an action for each observation.{hint}"
            )
        if agent.policy.memories is not None:
            yield (
                f"{work} plans an action for each observation, but this policy's action also "
                "depends on its memory. Start from a policy without one."
            )
        elif agent.memory:
            yield f"{work} starts from the policy alone. Leave out the shield, or any other memory."
        environment, observed = problem.world.environment, agent.policy.matched.observe
        if task == "shield" and environment and environment.reals.keys() & observed:
            yield (
                "A shield looks each observation up in a table, so its features must be integers."
            )
        if task == "shield" and agent.is_stochastic:
            yield (
                "A shield needs one action for each observation, but this policy samples from a "
                "softmax. Use a deterministic policy."
            )


def _of_query(problem: Problem) -> Iterator[str]:
    query, channel, agent = problem.query, problem.channel, problem.agent
    assert query is not None
    objective, is_nested = query.objective, formulas.has_nested_operator(query.objective)
    if problem.task == "sample":
        is_until = isinstance(objective, Probability) and formulas.plain_until(objective.path)
        if query.filter or query.for_each_start:
            yield (
                f"{setting('sample')} estimates a mean over the initial states, so it takes no "
                "filter."
            )
        if is_nested or not (is_until or isinstance(objective, SampledReward)):
            yield (
                f"{setting('sample')} needs a property that a finite run can decide: P of a single "
                "F, G, U, W or R, or R of F, C, C<=k, I=k or Cdiscount."
            )
    elif is_nested and (channel.is_random or channel.memory):
        yield (
            "Under noise, a dropout or a delay, a property can't have an operator or a filter "
            "inside. Its value in a state would depend on the sensor's randomness and history. Ask "
            "about the inner part by itself."
        )
    bounded = (part for part in formulas.parts(objective) if isinstance(part, RewardBounded))
    summed = [problem.world.rewards[index] for part in bounded for index, _ in part.bounds]
    pays_actions = any(item.action is not None for each in summed for item in each.items)
    if pays_actions and agent and agent.is_stochastic:
        # Its choices have the mean reward of their actions, which no run earns.
        yield (
            "Under a stochastic policy, a reward bound takes only state rewards. Count the "
            "action's reward in a variable of the model instead."
        )
