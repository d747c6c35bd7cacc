"""A model in any language: it picks the front end, and joins it with PRISM's properties."""

from __future__ import annotations

import dataclasses
import gc
import os
import pickle
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from feint.frontends.gymnasium.front_end import (
    CODE_HEADER,
    PREFIX,
    TABLE_HEADER,
    EnvironmentFrontEnd,
    Outdated,
    digest_of,
)
from feint.frontends.prism import parser, properties
from feint.frontends.prism.front_end import Prism
from feint.frontends.property_source import property_source
from feint.frontends.restart import leave_verb
from feint.ir.constants import Constants, literal
from feint.ir.front_end import Compiled, FrontEnd
from feint.ir.graph import folding
from feint.ir.program import TYPE_NAMES, Program
from feint.ir.query import GOAL_ENDS_RUN, Query, Refused, accepted
from feint.ir.source import Source, is_json
from feint.support.errors import FileError, ModelError, UsageError, suggestion
from feint.support.extras import require
from feint.support.files import PathLike
from feint.support.spelling import setting

if TYPE_CHECKING:
    from feint.ir.outline import Outline

_ENV_ID = re.compile(r"([\w.]+:)?\w{1,99}-v\d{1,9}")


class Model:
    """A model in PRISM's language or in JANI, of the type mdp or dtmc, a PRISM pomdp or a JANI lts.

    "gym:ENV_ID" in place of a path is a Gymnasium environment, with `constants` as its arguments.

    `constants` gives values to those that the model or a properties file leaves open, as a mapping
    or as text such as "N=3, p=1/3". A float stands for the decimal that it prints as.
    Syntax errors are raised here, and all other errors on the first use.
    """

    path: Path | None
    name: str
    """The path as it was given, or the name of a text, for messages."""
    constants: dict[str, str]
    _known_front_end: FrontEnd
    _compiled: Compiled | None
    _exact_twin: Model | None
    env: Any = None
    """The Gymnasium environment that it stands for, if any. A table's pickle leaves it behind."""
    _given: tuple[Any, Any] | None = None
    """The variables and the labels that `from_gymnasium` was given."""

    def __init__(self, path: PathLike, constants: Constants = None) -> None:
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"A model needs the path of a file, not a {type(path).__name__}.")
        if not str(path).startswith(PREFIX):
            if _ENV_ID.fullmatch(str(path)) and not Path(path).exists():
                raise FileError(
                    f"There is no file {path}. For a Gymnasium environment, write {PREFIX}{path}."
                )
            self._load(Source.read(path, "model"), Path(path), constants)
            return
        env_id = str(path).removeprefix(PREFIX)
        self.env, front_end, others = _gymnasium_reader().read_by_id(env_id, constants)
        self._adopt(front_end, front_end.name, None, others)

    @classmethod
    def from_gymnasium(cls, env: Any, variables: Any = None, labels: Any = None) -> Model:
        """The model of an environment, which is what its `reset` and `step` do.

        feint runs them as far as a question needs, and follows every outcome of each random draw.
        The model keeps what it has learnt. A table `env.unwrapped.P` is proved against that code.

        Args:
            env: a Gymnasium environment with Discrete actions, and with all its wrappers.
            variables: for each further name, a function from `env.unwrapped` to a number or a
                truth value. With a table, they are functions of the state's number, or one that
                returns a dict, and take the place of `s` or of the names of Gymnasium's own.
            labels: for each name, a function from `env.unwrapped` to a truth value. With a table,
                it is a function of the state's number, or a list of states.

        Returns:
            A model with the environment's rewards and its initial distribution.

        Raises:
            ModelError: the environment has states or draws that can't be listed.
            UsageError: a name is taken, or a table's `variables` do not tell its states apart.

        Example:
            >>> import gymnasium
            >>> env = gymnasium.make("FrozenLake-v1", is_slippery=False)
            >>> model = feint.Model.from_gymnasium(env, labels={"edge": lambda s: s < 4})
        """
        model, front_end = cls.__new__(cls), _gymnasium_reader().read(env, variables, labels)
        model._adopt(front_end, front_end.name, None, None)
        model.env, model._given = env, (variables, labels)
        return model

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        *,
        rewards: Any = None,
        initial: Any = None,
        labels: Mapping[str, Any] | None = None,
        observations: Any = None,
    ) -> Model:
        """The model of an MDP in arrays. It behaves as an environment with a table does.

        Its variable is `s`, and its actions are `a0`, `a1` and so on. A state that no action
        leaves, and in which none earns anything, is "terminated".

        Args:
            transitions: probabilities `[state, action, next]`, dense or in SciPy's sparse form. A
                sparse matrix may have a row for each state and action. Or give one for each state.
            rewards: `[state, action]` or `[state, action, next]`. By default all are 0.
            initial: a state, or the probability of each. By default the state 0.
            labels: for each name, its states, a truth value for each state, or a function of one.
            observations: `[state, feature]`, which gives the features `obs[0]`, `obs[1]` and so on,
                or a dict of named columns. A policy may observe them, and an attacker may perturb
                them.

        Returns:
            A model whose values are means over the initial distribution.

        Raises:
            ModelError: a row of `transitions` is not a probability distribution.
            UsageError: an array has another shape, or a name is taken.

        Example:
            >>> model = feint.Model.from_arrays([[[0.5, 0.5]], [[0, 1]]], labels={"done": [1]})
        """
        from feint.frontends.gymnasium.arrays import read_arrays

        model = cls.__new__(cls)
        front_end = read_arrays(transitions, rewards, initial, labels, observations)
        model._adopt(front_end, front_end.name, None, None)
        return model

    @classmethod
    def from_text(cls, text: str, constants: Constants = None, *, name: str = "<model>") -> Model:
        """A model from its source text; `name` stands for the file in messages."""
        model = cls.__new__(cls)
        model._load(Source(name, text), None, constants)
        return model

    @property
    def text(self) -> str:
        """Without a byte-order mark, and with every line ending in a line feed alone."""
        while isinstance(self._front_end, EnvironmentFrontEnd):
            with suppress(Outdated):
                return self._front_end.text()
        return self._source.text

    @property
    def digest(self) -> str:
        """The SHA-256 of `text`, or of a model's arrays, in hexadecimal."""
        if isinstance(self._front_end, EnvironmentFrontEnd):
            return self._front_end.digest()
        return self._digest

    @property
    def program(self) -> Program:
        return self._compile().program

    @property
    def open_constants(self) -> dict[str, str]:
        """The constants that still need a value, with their types: "int", "double" or "bool"."""
        parameters = self._front_end.parameters.items()
        return {name: TYPE_NAMES[type] for name, type in parameters if name not in self.constants}

    @property
    def property_names(self) -> tuple[str, ...]:
        """The names of a JANI model's own properties. Each may stand wherever a property does."""
        return self._front_end.property_names

    def outline(self) -> Outline:
        """What the model declares. This works while constants are open."""
        return self._front_end.outline(None if self.open_constants else self.program)

    def queries(
        self,
        spec: PathLike,
        only: Sequence[str] | str | None = None,
        *,
        goal_ends_run: bool = False,
    ) -> list[Query]:
        """Compile the properties in a text, or in the file that it names.

        Args:
            spec: properties as text, or the path of their file.
            only: the names of the properties to compile; by default all.
            goal_ends_run: in PlaJA's PA properties, a run ends safely at a goal.

        Returns:
            The properties, in the order of the file.

        Raises:
            ModelError: a property is malformed or not supported. `properties` goes on past those.
            UsageError: no property has a name in `only`.

        Example:
            >>> [query.name for query in model.queries('"dry": Pmax=? [ F "empty" ]')]
            ['dry']
        """
        return accepted(self.properties(spec, only=only, goal_ends_run=goal_ends_run))

    def properties(
        self, *specs: PathLike, only: Sequence[str] | str | None = None, goal_ends_run: bool = False
    ) -> list[Query | Refused]:
        """As `queries`, but a property that can't be compiled does not stop the others.

        Args:
            *specs: properties as text, or the paths of their files.
            only: the names of the properties to compile; by default all.
            goal_ends_run: in PlaJA's PA properties, a run ends safely at a goal.

        Returns:
            For each property a `Query`, or else a `Refused` with its error.

        Raises:
            ModelError: the model, or a declaration among the properties, is malformed.
            UsageError: no property has a name in `only`.

        Example:
            >>> [type(each).__name__ for each in model.properties("P=? [ F true ]; multi()")]
            ['Query', 'Refused']
        """
        sources = [property_source(spec, self.property_names) for spec in specs]
        names = None if only is None else [only] if isinstance(only, str) else list(only)
        found = [
            each for source in sources for each in self._properties(source, names, goal_ends_run)
        ]
        for name in names or ():
            if all(each.name != name for each in found):
                known = [each.name for s in sources for each in self._properties(s) if each.name]
                hint = suggestion(name, known) or ' Name one as in "goal": P=? [ F "goal" ].'
                raise UsageError(f"No property is called '{name}'.{hint}")
        asked = (isinstance(each, Refused) or each.text.endswith(GOAL_ENDS_RUN) for each in found)
        if goal_ends_run and found and not any(asked):
            raise UsageError(
                f"{setting('goal_ends_run', True)} is for PlaJA's PA properties, and there is "
                "none. In any other, "
                'write the goal yourself, as in P<=0 [ !"goal" U "crash" ].',
                argument="goal_ends_run",
            )
        return found

    def _in_arithmetic(self, is_exact: bool) -> Model:
        """This model, with its reals as fractions if `is_exact`. Its ranges may then differ."""
        if self._is_exact or not is_exact:
            return self
        if self._exact_twin is None:
            twin = Model.__new__(Model)
            vars(twin).update(vars(self), _is_exact=True, _compiled=None)
            self._exact_twin = twin
        return self._exact_twin

    def _has_digest(self, digest: object) -> bool:
        """Whether a stored digest is this model's."""
        if isinstance(self._front_end, EnvironmentFrontEnd):
            return self._front_end.has_digest(digest)
        return digest == self.digest

    @property
    def _front_end(self) -> FrontEnd:
        if isinstance(known := self._known_front_end, EnvironmentFrontEnd) and known.replacement:
            self._known_front_end, self._compiled = known.latest(), None
        return self._known_front_end

    def _with_front_end(self, front_end: FrontEnd, constants: Constants = None) -> Model:
        """Another model of the same environment."""
        if front_end is self._front_end and constants is None:
            return self
        other = Model.__new__(Model)
        vars(other).update(vars(self))
        other._adopt(front_end, self.name, None, constants or self.constants)
        return other

    def _for_attack(self, layout: Mapping[str, Any] | None, env: Any = None) -> Model:
        """The model in whose terms an attack with this layout is written. It may play in `env`."""
        if not isinstance(self._front_end, EnvironmentFrontEnd):
            return self
        return self._with_front_end(self._front_end.for_attack(layout, env or self.env))

    def own(self, query: Query) -> Query:
        """`query` as a property of this model, with this model's constants.

        A query holds the model that compiled it, so one from another is compiled anew.
        """
        if query.program.labels is self.program.labels:  # Each compilation makes its own dict.
            return query
        (anew,) = accepted(self._properties(Source("<property>", query.context + query.text)))
        return dataclasses.replace(anew, name=query.name)

    def expressions(self, texts: Sequence[str]) -> tuple[Program, list[int]]:
        """The program with further nodes, and the node of each expression, formula or "label"."""
        return properties.compile_expressions(self._compile(), texts)

    def check_constants_used(self, queries: Iterable[Query] = ()) -> None:
        """Refuse a given constant that neither the model nor a query's file declares."""
        known = [*self._front_end.parameters, *self._front_end.arguments]
        for context in {query.context for query in queries if not is_json(query.context)}:
            file = parser.parse_properties(Source("<property>", context), self._compile().kinds)
            known += (each.name.text for each in file.definitions if each.body is None)
        for name in self.constants:
            if name not in known:
                raise UsageError(
                    f"{self.name} has no open constant {name!r}.{suggestion(name, known)}"
                )

    def __repr__(self) -> str:
        return f"Model({self.name!r}, constants={self.constants!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        if not isinstance(self._front_end, EnvironmentFrontEnd):
            # Syntax trees can be deeper than pickle goes, so the text travels and is parsed again.
            return object.__new__, (Model,), (self._source, self.path, self.constants)
        while True:
            with suppress(Outdated):
                if self._front_end.travels():
                    return object.__new__, (Model,), (self._front_end, None, self.constants)
                break
        if self._given is None:
            return Model, (self.name, self.constants)
        return _unpickled, (_gymnasium_reader().pickled(self.env, *self._given),)

    def __setstate__(self, state: Any) -> None:
        source, path, constants = state[:3]
        if isinstance(source, Source):
            self._load(source, path, constants)
        else:
            self._adopt(source, source.name, path, constants)

    def _load(self, source: Source, path: Path | None, constants: Constants) -> None:
        self._source, self._digest = source, digest_of(source.text)
        with _collector_paused():
            front_end = _front_end(source)
        self._adopt(front_end, source.name, path, constants)

    def _adopt(
        self, front_end: FrontEnd, name: str, path: Path | None, constants: Constants
    ) -> None:
        self.path, self.name, self._known_front_end = path, name, front_end
        self.constants = front_end.constants(constants)
        self._compiled = None
        self._is_exact = False
        self._exact_twin = None
        for name, value in self.constants.items():
            if place := self._front_end.defined.get(name):
                raise UsageError(
                    f"{self.name} defines {name} in {place}, so it can't be given a value. "
                    "To give one, leave it open in the model."
                )
            if name in self._front_end.parameters:
                literal(name, value, self._front_end.parameters[name])

    def _compile(self) -> Compiled:
        # Threads that race here each get an equal result, so no lock is needed.
        front_end = self._front_end
        if self._compiled is None:
            missing = self.open_constants
            for name in sorted(self.constants.keys() - self._front_end.parameters.keys()):
                if (hint := suggestion(name, missing)).endswith("?"):
                    raise UsageError(f"{self.name} has no open constant {name!r}.{hint}")
            with _collector_paused(), folding(is_exact=self._is_exact):
                compiled = front_end.compile(self.constants)
            program = replace(compiled.program, is_exact=self._is_exact)
            self._compiled = compiled._replace(program=program)
        return self._compiled

    def _properties(
        self, source: Source, only: Sequence[str] | None = None, goal_ends_run: bool = False
    ) -> Sequence[Query | Refused]:
        model = self._compile()
        if native := self._front_end.queries(model, source, goal_ends_run):
            return [each for each in native if only is None or each.name in only]
        try:
            found = properties.compile_queries(model, source, self.constants, only)
        except ModelError:
            if not self._finds_labels(source):
                raise
        else:
            if not (
                any(isinstance(each, Refused) for each in found) and self._finds_labels(source)
            ):
                return found
        return self._properties(source, only)

    def _finds_labels(self, source: Source) -> bool:
        """An environment may show a key of its `info` only late in an episode."""
        known = {*self.program.labels, "init", "deadlock", "reward"}
        names = {
            name for name, colon in re.findall(r'"([^"\n]*)"(\s*:)?', source.text) if not colon
        }
        return bool(names - known) and self._find_labels(names - known)

    def _find_labels(self, names: Collection[str] | None) -> bool:
        """Whether it has gained one of these labels, or any."""
        if isinstance(front_end := self._front_end, EnvironmentFrontEnd):
            front_end.find_labels(names)
        if self._front_end is not front_end:
            leave_verb()
        return self._front_end is not front_end


def _unpickled(arguments: bytes) -> Model:
    return Model.from_gymnasium(*pickle.loads(arguments))


def _gymnasium_reader() -> Any:
    require("gymnasium", "A model from a Gymnasium environment", "gymnasium")
    from feint.frontends.gymnasium import reader

    return reader


def _front_end(source: Source) -> FrontEnd:
    """The text tells the language, as a sweep keeps no file. A name only improves an error."""
    if source.text.startswith(CODE_HEADER):
        raise UsageError(f"{source.name} only stands for an environment's code. Give {PREFIX}ID.")
    if source.text.startswith(TABLE_HEADER):
        from feint.frontends.gymnasium.table import parse_table
        from feint.frontends.gymnasium.tabular import Tabular

        return Tabular(source.name, parse_table(source.text, source.name))
    if is_json(source.text) or source.name.endswith(".jani"):
        from feint.frontends.jani.front_end import Jani

        return Jani(source)
    return Prism(source)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Syntax trees have no cycles, and looking for some doubles the time on a large model."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
