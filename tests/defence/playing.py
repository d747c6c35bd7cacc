"""Plays a shield through `start` and `step` alone, on the plain reference's models."""

from tests import reference
from tests.reference.building import views
from tests.reference.models import Choice


def played(model, policy, shield, threat=None):
    """The MDP over a state and the shield's memory, in which every view is a choice."""
    initial = [(state, shield.start) for state in model.initial_states()]
    choices, frontier = {}, list(initial)
    while frontier:
        state, memory = pair = frontier.pop()
        if pair in choices:
            continue
        own, choices[pair] = model.choices(state), []
        enabled = [action for action in policy.actions if any(c.action == action for c in own)]
        mask = [enabled] * shield.needs_mask
        for action, then in {shield.step(memory, v, *mask) for v in views(model, state, threat)}:
            if enabled and action not in enabled:
                action = enabled[0] if policy.on_disabled == "mask" else min(enabled)
            for choice in own:
                if choice.action == action or choice.action not in policy.actions:
                    targets = {(target, then): p for target, p in choice.distribution.items()}
                    choices[pair].append(Choice(choice.action, targets, choice.rewards))
                    frontier += targets
    return reference.Mdp(model, initial, choices)
