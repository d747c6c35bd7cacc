"""What a modelling language must offer, so that `Model` can stand for its files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from feint.ir.constants import Constants, normalise
from feint.ir.graph import Graph
from feint.ir.program import Node, Op, Program, Type
from feint.ir.query import Query, Refused
from feint.ir.source import Source

if TYPE_CHECKING:
    from feint.ir.outline import Outline


class Compiled(NamedTuple):
    """A program, and what it takes to compile further expressions over it. Never changed."""

    program: Program
    graph: Graph
    values: Mapping[str, int]
    """The node of each name that an expression may use. A label's name has its quotes."""
    kinds: Mapping[str, str]
    """What each of those is, for messages: "variable", "constant", "formula" or "label"."""
    native: Any = None
    """What the front end keeps for its own properties."""
    observed: Mapping[str, int] = {}
    """Further names for a policy's inputs, and other nodes for some of `values`."""

    @classmethod
    def of(cls, program: Program, graph: Graph) -> Compiled:
        """With the program's variables and labels as the names; `graph` made its nodes."""
        variables = {
            variable.name: graph.leaf(Node(Op.VARIABLE, variable.type, (), index))
            for index, variable in enumerate(program.variables)
        }
        labels = {f'"{name}"': node for name, node in program.labels.items()}
        kinds = dict.fromkeys(variables, "variable") | dict.fromkeys(labels, "label")
        return cls(program, graph, variables | labels, kinds)

    def initial_states(self, graph: Graph) -> int:
        """The node that holds in the initial states, in a copy of its graph."""
        if self.program.initial_condition is not None:
            return self.program.initial_condition
        tests = [
            graph.equality(
                graph.leaf(Node(Op.VARIABLE, variable.type, (), index)),
                graph.leaf(Node(Op.LITERAL, variable.type, (), variable.initial)),
            )
            for index, variable in enumerate(self.program.variables)
        ]
        return graph.connective(Op.AND, tests)


class FrontEnd(ABC):
    """A parsed model. Its constructor takes a `Source`, and raises the errors of syntax."""

    parameters: Mapping[str, Type] = {}
    """The constants that the file leaves open."""
    defined: Mapping[str, str] = {}
    """The names that it gives a value, each with its place, such as "line 3"."""
    property_names: tuple[str, ...] = ()
    """The names of the properties that the file itself holds."""

    arguments: Mapping[str, str] = {}
    """The constants whose values are already built into the text."""
    notes: tuple[str, ...] = ()
    """From reading it. Every result repeats them."""
    time_limit: int | None = None
    """The steps after which its environment cuts an episode off. The model goes on."""

    def constants(self, given: Constants) -> dict[str, str]:
        """What the user gave, checked and as text."""
        return normalise(given)

    @abstractmethod
    def compile(self, given: Mapping[str, str]) -> Compiled:
        """The program, with `given` as the values of the parameters."""

    @abstractmethod
    def outline(self, program: Program | None) -> Outline:
        """What the model declares; there is no program while a constant is open."""

    def queries(
        self, model: Compiled, source: Source, goal_ends_run: bool = False
    ) -> Sequence[Query | Refused] | None:
        """Properties in the language's own form, or None to read `source` as PRISM syntax."""
        return None
