"""The numbers for the states that graph analysis leaves open."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from feint.model.query import Direction
from feint.solver.graph import Graph
from feint.solver.numbers import (
    VALUE,
    Bools,
    Floats,
    Numbers,
    States,
    Values,
)
from feint.solver.unbounded.system import PRECISION, System


@dataclass(frozen=True, eq=False)
class Equations:
    """The best probability of leaving `unknown` into `success`, or else the best total `reward`
    until it is left. Only `kept` choices count.

    Rewards are not negative, and no value is 0. Each end component of the `idle` choices acts as
    one state. Any other that remains must cost a minimiser something.
    """

    graph: Graph
    unknown: Bools
    kept: Bools
    idle: Bools | None
    direction: Direction
    success: Bools | None = None
    reward: Numbers | None = None

    def solve(self, advise: bool, precision: float = PRECISION) -> tuple[Values, Floats | None]:
        """The values of the unknown states. With `advise`, also each choice's regret: how far it
        falls short of the best, relatively, or infinity if that was not computed."""
        graph = self.graph
        regret = np.full(graph.choices, np.inf) if advise else None
        if not self.unknown.any():
            return graph.zeros(3, 0), regret
        class_of, classes, inside = self._classes()
        graph.kernel.forget_predecessors()
        system = System.of(graph, class_of, classes, self.kept, self.reward, self.direction)
        values = system.solve(precision, keep=advise)
        if regret is not None:
            regret[system.origin] = system.regret(values[VALUE])
            if inside is not None:
                regret[inside] = 0
        return values[:, class_of[self.unknown]], regret

    def _classes(self) -> tuple[States, int, Bools | None]:
        leader, inside = np.arange(self.graph.states, dtype=np.int32), None
        leads = self.unknown
        if self.idle is not None:
            component, inside = self.graph.kernel.end_components(self.idle)
            leads = leads & ((component < 0) | (component == leader))
            leader = np.where(component < 0, leader, component)
        classes = int(np.count_nonzero(leads))
        class_of = (np.cumsum(leads, dtype=np.uint32) - np.uint32(1))[leader]
        class_of[~self.unknown] = classes
        if self.success is not None:
            class_of[~self.unknown & ~self.success] = classes + 1
        return class_of, classes, inside
