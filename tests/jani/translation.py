"""A generated model of tests/reference in JANI, spelt with a random choice of its features."""

from tests.jani import writing
from tests.reference import Cumulative, Reach


class Translation:
    """`random` decides which variables are cells of arrays, go through a transient variable at a
    lower index, or are mirrored by their automaton's location. The states stay the same."""

    def __init__(self, model, random, *, functions=True, arrays=True, indices=True):
        self.model, self._functions = model, functions
        names = [variable.name for variable in model.variables]
        self.cells = {name for name in names if arrays and random.random() < 0.3}
        self._staged = {name for name in names if indices and random.random() < 0.3}
        has_one_start = model.initial_condition is None
        self._mirrors = has_one_start and random.random() < 0.5
        self.cells = self.cells if has_one_start else set()

    def name(self, variable):
        """As feint calls it."""
        return f"{variable}[0][0]" if variable in self.cells else variable

    def document(self, query):
        model = self.model
        variables = [self._variable(each) for each in model.variables]
        for each in model.variables:
            kind, start = ("bool", False) if each.is_bool else ("int", 0)
            variables.append(writing.variable(f"next_{each.name}", kind, start, transient=True))
        variables += [writing.variable(n, "bool", False, transient=True) for n in model.labels]
        variables += [writing.variable(n, "real", 0, transient=True) for n in model.rewards]
        more = {}
        if self._functions:
            formulas = model.formulas.items()
            more["functions"] = [writing.function(n, "bool", self._exp(e)) for n, e in formulas]
        if model.initial_condition is not None:
            more["restrict_initial"] = {"exp": writing.exp(self._exp(model.initial_condition))}
        return writing.network(
            variables,
            *map(self._automaton, model.modules),
            syncs=[(a, *(a if _has(m, a) else None for m in model.modules)) for a in model.actions],
            type=model.type,
            properties={way: self._property(query, way) for way in ("min", "max")},
            **more,
        )

    def _exp(self, e):
        if isinstance(e, tuple):
            if e[0] == "=>" and not self._functions:  # Momba's engine has no ⇒.
                e = ("|", ("!", e[1]), e[2])
            return (e[0], *map(self._exp, e[1:]))
        if e in ('"init"', '"deadlock"'):
            return {"op": "initial" if e == '"init"' else "deadlock"}
        if e in self.model.formulas:
            return ("call", e) if self._functions else self._exp(self.model.formulas[e])
        if e in self.cells:
            return ("[]", e, 0, 0)
        return e.strip('"') if isinstance(e, str) else e

    def _variable(self, variable):
        name, low, high, initial, is_bool = variable
        type, start = ("bool", bool(initial)) if is_bool else (writing.bounded(low, high), initial)
        if name in self.cells:
            return writing.variable(name, writing.array(writing.array(type)), [[start]])
        return writing.variable(name, type, start if self.model.initial_condition is None else None)

    def _earned(self, items, action):
        own = [
            ("?", self._exp(i.guard), self._exp(i.value), 0) for i in items if i.action == action
        ]
        return ("+", 0, *own) if own else 0

    def _automaton(self, module):
        model, mirrored = self.model, module.variables[0]
        places = {"l": None}
        if self._mirrors:
            kind = bool if mirrored.is_bool else int
            order = sorted(
                range(mirrored.low, mirrored.high + 1), key=lambda v: v != mirrored.initial
            )
            places = {f"at{value}": kind(value) for value in order}
        shown = []
        if module is model.modules[0]:
            shown += [(name, self._exp(body)) for name, body in model.labels.items()]
            shown += [(name, self._earned(items, None)) for name, items in model.rewards.items()]
        edges = []
        for action, guard, branches in module.commands:
            earns = not action or module is next(m for m in model.modules if _has(m, action))
            rewards = [(n, self._earned(i, action)) for n, i in model.rewards.items() if earns]
            destinations = []
            for weight, update in branches:
                writes = [*rewards, *(w for pair in update.items() for w in self._writes(*pair))]
                for place, value in places.items():
                    arrives = ("=", update.get(mirrored.name, mirrored.name), value)
                    chance = weight if value is None else ("?", arrives, weight, 0)
                    destinations.append(writing.goto(*writes, p=self._exp(chance), to=place))
            # Momba takes an equation in a guard for two inequalities, even between truth values.
            guard = self._exp(guard if self._functions else ("?", guard, True, False))
            edges += [writing.edge(guard, *destinations, action=action, at=p) for p in places]
        return writing.automaton(module.name, *edges, locations=dict.fromkeys(places, shown))

    def _writes(self, name, value):
        if name not in self._staged:
            return [(self._exp(name), self._exp(value))]
        return [(self._exp(name), f"next_{name}", 1), (f"next_{name}", self._exp(value))]

    def _property(self, query, way):
        if isinstance(query, Cumulative | Reach):
            structure, end = query
            ends = {"reach": self._exp(end)} if isinstance(query, Reach) else {"step_instant": end}
            operator = writing.expected(f"E{way}", structure, "steps", "exit", **ends)
        else:
            left, right, steps = query
            path = writing.exp(("U", self._exp(left), self._exp(right)))
            bounds = {} if steps is None else {"step-bounds": {"upper": steps}}
            operator = {"op": f"P{way}", "exp": path | bounds}
        return writing.initially(operator, way)


def _has(module, action):
    return any(command.action == action for command in module.commands)
