"""Which value goes into each input of a network, and which action each score stands for."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from feint.agents.action_names import (
    check_header,
    class_labels,
    header_actions,
    possible_rivals,
)
from feint.agents.memory.stack import FrameStack, stack_hint
from feint.agents.network import TABLE_KEY, Network
from feint.agents.observation import Tables, expand
from feint.ir.edges import edge_actions, with_actions
from feint.ir.names import global_names, unquoted
from feint.ir.program import Program
from feint.support.errors import PolicyError, Reason, suggestion
from feint.support.notes import Note
from feint.support.spelling import setting

if TYPE_CHECKING:
    from feint.agents.formats.table_network import TableNetwork
    from feint.agents.policy import Policy
    from feint.frontends.model import Model

Names = str | list[str] | None
"""A list, "declared", "sorted", or nothing given."""


def wire(
    policy: Policy, network: Network, model: Model, tables: Tables
) -> tuple[Network, list[str], list[str]]:
    """The network to run, and the entries of the observation and the actions, in its order."""
    program, settings = model.program, policy.settings()
    observe: Names = settings.get("observe")
    actions: Names = settings.get("actions")
    variables = [variable.name for variable in program.variables]
    if _is_word(observe, "globals", program):
        observe = global_names(program)
    if _is_word(observe, "observables", program):
        observe = _observables(program)
    if network.is_table:
        from feint.agents.environment import whole_observation
        from feint.agents.tables.fitting import fit

        network = cast("TableNetwork", network)
        if program.environment and not network.source.key_names:
            observe = observe or whole_observation(program.environment)
        given = _entries(observe, program, tables) if observe else []
        network, observed = fit(network, given, _count(actions, program), model, tables)
        observe = observed or None
        if network.source.is_scheduler:  # It has resolved every choice.
            actions = actions or "declared"
    inputs = _input_names(network, variables)
    if observe is None and inputs and set(inputs) <= set(variables):
        observe = inputs
    own = class_labels(network) or header_actions(network, program.actions)
    if environment := program.environment:
        from feint.agents.environment import actions_in, observed_in

        observe = observed_in(network, environment, observe)
        actions = actions_in(network, program, actions)
    elif own and not actions:
        actions = _checked_actions(own, network, program)
        if rivals := possible_rivals(actions, program, policy.on_disabled):
            raise PolicyError(
                _ask_for_rivals(own, rivals, network),
                reason=Reason.ORDER_NOT_GIVEN,
                argument="actions",
            )
    if observe is None or actions is None:
        question = _ask_for_orders(observe, actions, network, program)
        missing = "observe" if observe is None else "actions"
        raise PolicyError(question, reason=Reason.ORDER_NOT_GIVEN, argument=missing)

    entries = _entries(observe, program, tables)
    network = network.taking(len(entries))
    inputs = _input_names(network, variables)
    if network.input_shape is not None and len(entries) != math.prod(network.input_shape):
        names = f" ({_joined([i.name for i in network.inputs])})" if len(network.inputs) > 1 else ""
        size, is_stack = math.prod(network.input_shape), isinstance(network, FrameStack)
        raise PolicyError(
            f"{network.name} takes {size} inputs{names}{' a frame' * is_stack}, but the "
            f"observation has {len(entries)}: {_joined(entries)}. Correct {setting('observe')}."
            f"{stack_hint(network, len(entries))}{_state_hint(network, len(entries))}",
            argument="observe",
        )
    if policy.normalisation is None and Counter(entries) == Counter(inputs):
        entries = inputs
    for name, entry in zip(inputs, entries, strict=False):
        if name != entry and name in entries:
            raise PolicyError(
                f"The input '{name}' of {network.name} would be given '{entry}'. List "
                f"{setting('observe')}, and any means and variances, in the order of its inputs: "
                f"{_joined(inputs)}.",
                argument="observe",
            )
    listed = list_actions(actions, program)
    check_header(network, listed, program.actions)
    listed = _checked_actions(listed, network, with_actions(program, listed))
    if network.is_table:
        from feint.agents.tables.fitting import with_scores

        table = cast("TableNetwork", network)
        network = with_scores(table, entries, listed, program, policy.temperature)
    if environment:
        from feint.agents.environment import with_all_actions

        listed = with_all_actions(network, program, listed)
    return network, entries, listed


def _is_word(observe: Names, word: str, program: Program) -> bool:
    """Whether `observe` is this word for several variables. A variable of that name comes first."""
    return observe == [word] and all(variable.name != word for variable in program.variables)


def _state_hint(network: Network, observed: int) -> str:
    if network.library or network.memory or not network.inputs[1:]:
        return ""
    hint = f" If the further inputs are a recurrent state, give {setting('feedback')}."
    return hint if network.inputs[0].size == observed else ""


def _observables(program: Program) -> list[str]:
    if not program.observables:
        raise PolicyError(
            f"{program.source} declares no observables. List what the policy sees in "
            f"{setting('observe')}.",
            argument="observe",
        )
    return list(program.observables)


def _entries(observe: str | list[str], program: Program, tables: Tables) -> list[str]:
    declared = [variable.name for variable in program.variables]
    if program.environment and not program.environment.states:
        declared = list(program.environment.ranges)
    listed = _listed(observe, declared)
    return [entry for each in listed for entry in expand(each, program, tables)]


def _count(actions: Names, program: Program) -> int | None:
    if actions:
        return len(list_actions(actions, program))
    return program.environment.actions if program.environment else None


def _input_names(network: Network, variables: Sequence[str]) -> list[str]:
    """The names of a network's inputs, if it has one for each value."""
    if len(network.inputs) < 2 or any(entry.size != 1 for entry in network.inputs):
        return []
    names = [entry.name for entry in network.inputs]
    # torch names the entries of a dict argument `obs` like obs_x and obs_y.
    for prefix in ("", *(names[0][: match.end()] for match in re.finditer("_", names[0]))):
        keys = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
        if len(keys) == len(names) and set(keys) <= set(variables):
            return keys
    return names


def _listed(names: str | list[str], declared: Sequence[str]) -> list[str]:
    if isinstance(names, list):
        return names
    return sorted(declared) if names == "sorted" else list(declared)


def list_actions(names: str | list[str], program: Program) -> list[str]:
    """`edges:car` is an action for each edge of the automaton car."""
    actions = _listed(names, program.actions)
    word, colon, automaton = actions[0].partition(":") if len(actions) == 1 else ("", "", "")
    if word.strip() != "edges" or actions[0] in program.actions:
        return list(map(unquoted, actions))
    return edge_actions(program, unquoted(automaton.strip()) if colon else None)


def _checked_actions(actions: list[str], network: Network, program: Program) -> list[str]:
    labels = class_labels(network)
    for action in (*actions, *labels):
        if action not in program.actions:
            raise PolicyError(
                f"The policy's action '{action}' is not an action of {program.source}."
                f"{suggestion(action, program.actions)}"
            )
    if repeated := [action for action, count in Counter(actions).items() if count > 1]:
        raise PolicyError(f"The action '{repeated[0]}' is listed twice. Give one for each score.")
    if missing := [label for label in labels if label not in actions]:
        raise PolicyError(
            f"The policy's class '{missing[0]}' is missing from {setting('actions')}.",
            argument="actions",
        )
    # A classifier's own order is kept, as it decides ties. A table's labels have no order.
    return actions if TABLE_KEY in network.metadata else list(dict.fromkeys([*labels, *actions]))


def _ask_for_rivals(own: list[str], rivals: list[str], network: Network) -> str:
    way = (
        "add a column for each"
        if network.score_names
        else f"give {setting('actions', ','.join(own + rivals))}"
    )
    return (
        f"{network.name} never takes {_joined(rivals)}, so feint can't tell whose choice that is. "
        f"If it is the policy's, {way}. If it is the environment's, give "
        f"{setting('actions', ','.join(own))}."
    )


def named_orders(program: Program, key: str) -> dict[str, list[str]]:
    """The words that the setting "observe" or "actions" takes in place of a list."""
    if key == "actions":
        edges = {f"edges:{name}": edge_actions(program, name) for name, _ in program.automata}
        return {"declared": list(program.actions), "sorted": sorted(program.actions), **edges}
    if program.observables:
        return {"observables": list(program.observables)}
    names = [variable.name for variable in program.variables]
    orders = {"declared": names, "sorted": sorted(names)}
    return orders | ({"globals": global_names(program)} if program.automata else {})


def notes_on_order(policy: Policy, program: Program) -> list[Note]:
    """The word "globals" does not say that it sorts, and a wrong order gives a wrong value."""
    if not _is_word(policy.settings().get("observe"), "globals", program):
        return []
    order = global_names(program)
    if order == [variable.name for variable in program.variables if not variable.is_local]:
        return []
    text = f"{setting('observe', 'globals')} gives the policy these inputs, sorted by name"
    return [Note(f"{text}: {_joined(order)}.", "assumption")]


def _ask_for_orders(observe: Names, actions: Names, network: Network, program: Program) -> str:
    size = math.prod(network.input_shape) if network.input_shape else None
    lines, missing = [], []
    for given, name, count, what in (
        (observe, "observe", size, "inputs"),
        (actions, "actions", network.action_count, "scores"),
    ):
        if given is None:
            orders = {key: ",".join(order) for key, order in named_orders(program, name).items()}
            for automaton, edges in program.automata if name == "actions" else ():
                orders[f"edges:{automaton}"] = f"the {edges} edges of that automaton"
            missing.append(setting(name))
            counted = f"{count} {what}" if count else what
            lines.append(f"Name its {counted} with {setting(name)}, as a list or as one of these:")
            lines += (f"  {setting(name, key):20} is {order}" for key, order in orders.items())
    rule = f"The order of the inputs and scores of {network.name} is never guessed."
    if observe is None and size and program.environment and program.environment.states:
        states = len(program.environment.states)
        lines.append(stack_hint(network, 1 if size % states else states).strip())
    return "\n".join([f"{rule} Give {' and '.join(missing)}.", *filter(None, lines)])


def _joined(names: Sequence[str]) -> str:
    return ", ".join(names[:60]) + (", …" if len(names) > 60 else "")
