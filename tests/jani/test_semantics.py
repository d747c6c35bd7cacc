"""Each feature of JANI, on a model whose answer can be worked out on paper."""

import json
import pickle
from fractions import Fraction

import pytest

import feint
from tests.analysis.support import near
from tests.jani.writing import (
    array,
    automaton,
    bounded,
    edge,
    exp,
    expected,
    function,
    goto,
    initially,
    load,
    network,
    values,
    variable,
)

HALF = Fraction(1, 2)
X, Y = variable("x", bounded(-9, 99), 0), variable("y", bounded(-9, 99), 0)
CELLS = variable("a", array(bounded(0, 9)), [1, 2, 3])
DONE = variable("done", "bool", False)


def once(*writes, action=None):
    return edge(("!", "done"), goto(("done", True), *writes), action=action)


def after_one_step(document):
    built = feint.build(load(document))
    assert built.states == 2
    return dict(zip(built.variables, built.valuations[1].tolist(), strict=True))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (("mod", ("-", "x", 7), 3), 2),
        (("floor", ("*", 2, ("mod", ("+", "x", 5.5), 2))), 3),
        (("trc", ("-", "x", 2.5)), -2),
        (("trc", ("+", "x", 2.5)), 2),
        (("ceil", ("/", ("+", "x", 7), 2)), 4),
        (("sgn", ("-", "x", 0.5)), -1),
        (("sgn", "x"), 0),
        (("abs", ("-", "x", 4)), 4),
        (("pow", ("+", "x", 2), 3), 8),
        (("floor", ("*", 8, ("pow", ("+", "x", 2), -1))), 4),
        (("floor", ("log", ("+", "x", 100), 3)), 4),
        (("floor", ("*", 10, {"constant": "π"})), 31),
        (("?", ("=>", ("=", "x", 1), False), 5, 6), 5),
        (("?", ("=", "a", [1, 2, 3]), 5, 6), 5),
        (("?", ("!=", "a", [1, 2]), 5, 6), 5),
        (("[]", [[1], [2, 3]], ("+", "x", 1), ("+", "y", 1)), 3),
        (("[]", ("?", ("=", "x", 0), [4, 5], [6, 7]), 1.0), 5),
        (("[]", {"op": "ac", "var": "i", "length": 9, "exp": exp(("*", "i", "i"))}, 7), 49),
        (("?", ("&", (">", "x", 0), (">", ("[]", "a", ("-", "x", 1)), 0)), 5, 6), 6),
        (("call", "sum", "a", 3), 6),
    ],
)
def test_an_operator_has_its_value(expression, value):
    rest = ("+", ("[]", "v", ("-", "n", 1)), ("call", "sum", "v", ("-", "n", 1)))
    total = function("sum", "int", ("?", ("=", "n", 0), 0, rest), v=array("int"), n="int")
    main = automaton("m", once(("x", expression)))
    assert after_one_step(network([X, Y, CELLS, DONE], main, functions=[total]))["x"] == value


def test_assignments_of_one_index_are_simultaneous_and_later_ones_see_them():
    writes = [("x", ("+", "x", "y"), 1), ("x", 1), ("y", ("+", "x", 5)), ("y", 2, -1)]
    state = after_one_step(network([X, Y, DONE], automaton("m", once(*writes))))
    assert (state["x"], state["y"]) == (6, 5)


def test_cells_are_assigned_by_an_index_that_the_state_decides():
    cell = lambda index: ("[]", "a", index)  # noqa: E731
    swap = once((cell("x"), cell(("+", "x", 2))), (cell(("+", "x", 2)), cell("x")))
    state = after_one_step(network([X, CELLS, DONE], automaton("m", swap)))
    assert [state[f"a[{index}]"] for index in range(3)] == [3, 2, 1]


def test_a_transient_variable_passes_a_value_between_automata():
    draws = [goto(("done", True), ("wire", n), p=HALF) for n in (3, 4)]
    sender = automaton("s", edge(("!", "done"), *draws, action="send"))
    receiver = automaton(
        "r",
        edge(True, goto(("got", "wire", 1)), action="get"),
        variables=[variable("got", "int", 0)],
    )
    wire = variable("wire", "int", 0, transient=True)
    document = network([DONE, wire], receiver, sender, syncs=[("pass", "get", "send")])
    assert values(document, "P=? [ F r.got=4 & wire=0 ]") == (0.5, 0.5)


def test_automata_may_assign_different_cells_of_one_array():
    first = automaton("p", once((("[]", "a", "x"), 7), action="go"))
    second = automaton("q", edge(True, goto((("[]", "a", ("+", "x", 1)), 8)), action="go"))
    state = after_one_step(network([X, CELLS, DONE], first, second, syncs=[("go", "go", "go")]))
    assert [state[f"a[{index}]"] for index in range(3)] == [7, 8, 3]


def test_only_the_vectors_let_labelled_edges_move():
    def setter(name, own):
        edges = [edge(("=", own, 0), goto((own, n)), action=a) for n, a in enumerate("abc", 1)]
        return automaton(name, *edges)

    syncs = [("go", "a", "b"), ("go", "b", "a"), (None, "c", "c")]
    built = feint.build(load(network([X, Y], setter("p", "x"), setter("q", "y"), syncs=syncs)))
    assert built.actions == ("go",)
    assert sorted(built.valuations.tolist()) == [[0, 0], [1, 2], [2, 1], [3, 3]]


def test_a_lone_automaton_needs_no_vectors():
    document = network([X, DONE], automaton("m", once(("x", 1), action="go")))
    assert feint.build(load(document)).states == 1
    del document["system"]["syncs"]
    assert after_one_step(document)["x"] == 1


def test_an_input_enabled_automaton_never_blocks():
    deaf = automaton("q", edge(("=", "x", 5), goto(("y", 1)), action="go"))
    document = network([X, Y, DONE], automaton("p", once(action="go")), deaf, syncs=[("go",) * 3])
    assert feint.build(load(document)).states == 1
    document["system"]["elements"][1]["input-enable"] = ["go"]
    assert after_one_step(document)["y"] == 0


def test_each_instance_of_an_automaton_has_its_own_variables_and_location():
    coin = automaton(
        "coin",
        edge(True, goto(("side", True), p=HALF, to="down"), goto(p=HALF, to="down"), at="up"),
        locations={"up": [], "down": []},
        variables=[variable("side", "bool", False)],
    )
    document = network([], coin)
    document["system"]["elements"] *= 2
    assert (
        values(document, 'P=? [ F coin[0].side & !coin[1].side & "coin[1].down" ]') == (0.25,) * 2
    )


def test_locations_give_transient_variables_their_values_in_guards_too():
    clock = automaton(
        "clock",
        edge(True, goto(to="day"), at="night"),
        locations={"night": [], "day": [("light", True)]},
    )
    light = variable("light", "bool", False, transient=True)
    document = network([X, light], clock, automaton("m", edge("light", goto(("x", 1)))))
    assert values(document, 'P=? [ x=0 U<=1 "light" ]') == (1, 1)
    assert values(document, "P=? [ F<=1 x=1 ]") == (0, 0)
    assert values(document, "P=? [ F<=2 x=1 ]") == (1, 1)


def test_the_initial_states_are_all_that_meet_the_restrictions():
    main = automaton("m", locations={"a": [], "b": [], "c": []}, starts=["a", "c"])
    free = [variable(name, bounded(0, 3)) for name in "uv"]
    document = network([*free, X], main, restrict_initial={"exp": exp(("=", ("+", "u", "v"), 2))})
    assert feint.build(load(document)).states == 3 * 2


@pytest.mark.parametrize(("type", "found"), [("lts", (0, 1)), ("mdp", (0.5, 0.5))])
def test_the_destinations_of_an_lts_are_choices(type, found):
    fork = edge(("=", "x", 0), goto(("x", 1), p=HALF), goto(("x", 2), p=HALF), goto(("x", 3), p=0))
    document = network([X], automaton("m", fork), type=type)
    assert values(document, "P=? [ F x=1 ]") == found
    assert values(document, "P=? [ F x=3 ]") == (0, 0)


def test_rewards_belong_to_edges_destinations_and_locations():
    cheap = edge(
        ("=", "x", 0), goto(("x", 1), ("r", 2), p=0.25), goto(("x", 1), p=0.75), action="go"
    )
    dear = edge(("=", "x", 0), goto(("x", 1), ("r", 7)), action="go")
    ends = {"reach": ("=", "x", 1)}
    document = network(
        [X, variable("r", "real", 0, transient=True)],
        automaton("m", cheap, dear, locations={"l": [("r", 10)]}),
        syncs=[("go", "go")],
        properties={
            "steps": initially(expected("Emin", "r", "steps", **ends)),
            "exit": initially(expected("Emin", "r", "exit", **ends)),
            "after": initially(expected("Emax", ("+", "r", "x"), "steps", **ends)),
        },
    )
    assert values(document, "steps") == (near(0.5), None)
    assert values(document, "exit") == (near(10), None)
    assert values(document, "after") == (None, near(8))
    assert values(document, 'R{"r"}=? [ F x=1 ]') == (near(10.5), near(17))


def test_a_reward_may_depend_on_what_several_automata_assign():
    def die(name, own):
        rolls = [goto((own, n), p=HALF) for n in (1, 3)]
        return automaton(name, edge(("=", own, 0), *rolls, action="roll"))

    best = initially(expected("Emax", ("max", "x", "y"), "steps", step_instant=1))
    syncs = [("roll",) * 3]
    document = network([X, Y], die("p", "x"), die("q", "y"), syncs=syncs, properties={"best": best})
    assert values(document, "best") == (None, near(2.5))


@pytest.mark.parametrize(
    ("writes", "message"),
    [
        ([("x", ("[]", "a", ("+", "x", 3)))], "array index is out of range"),
        ([(("[]", "a", ("-", "x", 1)), 0)], "array index is out of range"),
        ([(("[]", "a", 3), 0)], "array index is out of range"),
        ([(("[]", "a", "x"), 0), (("[]", "a", "y"), 1)], "two values at once"),
        ([("x", 1), ("x", 2)], "two values at once"),
        ([("x", 100)], "outside its range"),
    ],
)
def test_an_illegal_step_names_its_edge_if_it_is_reached(writes, message):
    def document(guard):
        return network(
            [X, Y, CELLS], automaton("m", edge(False, goto()), edge(guard, goto(*writes)))
        )

    assert feint.build(load(document(("=", "x", 1)))).states == 1
    with pytest.raises(feint.ModelError, match=rf"automata\[0\].edges\[1\]: .*{message}"):
        feint.build(load(document(True)))


def test_decimals_are_exact_and_constants_can_be_given():
    flip = edge(("=", "x", 0), goto(("x", 1), p=("*", "p-win", 0.1)), goto(("x", 2), p=0.99))
    document = network([X], automaton("m", flip), constants=[{"name": "p-win", "type": "real"}])
    assert load(document).open_constants == {"p-win": "double"}
    assert load(document).outline().variables == {"x": "[-9..99]"}
    model = pickle.loads(pickle.dumps(load(document, "`p-win`=0.1")))
    assert feint.check(model, None, "Pmax=? [ F x=1 ]", exact=True).clean.exact == {
        "max": Fraction(1, 100)
    }


def test_a_sum_may_nest_deeper_than_python_does():
    terms = '{"op": "+", "left": ' * 3000 + '"x"' + ', "right": "y"}' * 3000
    document = network([X, Y, DONE], automaton("m", once(("x", ("+", "TERMS", 4)))))
    model = feint.Model.from_text(json.dumps(document).replace('"TERMS"', terms))
    assert feint.check(model, None, "Pmax=? [ F x=4 ]").clean.max == 1


def test_extension_keys_comments_and_a_byte_order_mark_change_nothing(tmp_path):
    def decorated(part):
        return part | {"x-note": {"op": "?"}, "comment": "…"}

    document = network([X, CELLS, DONE], automaton("m", once(("x", ("[]", "a", "x")))))
    busy = json.loads(json.dumps(document), object_hook=decorated)
    path = tmp_path / "busy.jani"
    path.write_bytes(json.dumps(busy, indent=1).replace("\n", "\r\n").encode("utf-8-sig"))
    ours, plain = feint.Model(path).program, load(document).program
    assert (ours.nodes, ours.commands) == (plain.nodes, plain.commands)
