"""A shortcut of the solver that is switched off is off in every solve, and changes no value."""

import pytest

import feint
from feint.solver.graph import Graph, Method
from feint.support.settings import Settings
from tests.analysis.support import FALLS, LEDGE, model, walker
from tests.combinations import grid

THREAT = feint.Threat("x", 2)


def nested_operators(options):
    for query in "Pmax=? [ F P>=0.5 [ F x=3 ] ]", "filter(sum, Pmax=? [ F x=3 ], E [ X x=1 ])":
        feint.check(model(LEDGE), None, query, **options)


def second_try_in_fractions(options):
    cycle = """mdp module m x : [0..2]; [up] x=0 -> (x'=1); [down] x=1 -> 0.1:(x'=0) + 0.9:true;
        [out] x=0 -> (x'=2); endmodule rewards [up] true : 1; [down] true : -0.1; endrewards"""
    feint.check(model(cycle), None, "Rmin=? [ F x=2 ]", **options)


def attacks_and_their_audits(options):
    subjects = model(LEDGE), walker()
    for query in FALLS, "Rmin=? [ F x>1 ]", "Pmax=? [ G F x=3 ]":
        result = feint.verify(*subjects, query, THREAT, budget=1, explain=1, **options)
        result.run()
        feint.replay(*subjects, result.attack(), **options)


def in_the_grid(verb, world, agent, channel):
    def run(options):
        policy, own = grid.agent(agent, place := grid.world(world))
        verb(place, policy, channel, own | options)

    return pytest.param(run, id=f"{verb.__name__} {world} {agent} {channel}")


@pytest.mark.parametrize(
    "work",
    [
        nested_operators,
        second_try_in_fractions,
        attacks_and_their_audits,
        in_the_grid(grid.verify, "prism", "tied", "whole"),
        in_the_grid(grid.verify, "prism", "greedy", "real"),
        in_the_grid(grid.verify_safety, "prism", "greedy", "whole"),
        in_the_grid(grid.check, "prism", "greedy", "noise"),
        in_the_grid(grid.replay, "prism", "stacked", "whole"),
        in_the_grid(grid.episodes, "gym", "greedy", "whole"),
        in_the_grid(grid.shield, "prism", "greedy", "whole"),
        in_the_grid(grid.harden, "prism", "greedy", "whole"),
    ],
)
def test_it_reaches_every_graph(monkeypatch, work):
    methods, kernel = set(), Graph.kernel.func

    def recording(graph):
        methods.add(
            (graph.method.sparse_lu, graph.method.shares_graphs, graph.method.tries_depth_first)
        )
        return kernel(graph)

    monkeypatch.setattr(Graph.kernel, "func", recording)
    work({"without": ["sparse-lu", "parallel-graphs", "depth-first"]})
    assert methods == {(False, False, False)}


def test_each_shortcut_has_its_own_switch():
    settings = Settings(shortcuts=frozenset(["sparse-lu"]), given_threads=3)
    assert Method.of(settings) == Method(threads=3, shares_graphs=False, tries_depth_first=False)


# Two timers run down side by side, and then the round is won, lost or played again.
TIMERS = """mdp module m a : [0..60]; b : [0..60]; end : [0..2];
[] end=0 & a<60 -> 0.5:(a'=a+1) + 0.5:(b'=min(b+1,60))&(a'=a+1);
[] end=0 & b<60 & a<60 -> (b'=b+1);
[] end=0 & a=60 -> 0.9:(a'=0)&(b'=0) + b/600:(end'=1) + 0.1-b/600:(end'=2);
endmodule rewards true : 1; endrewards"""


@pytest.mark.parametrize(
    ("query", "way", "value"),
    [("P{}=? [ F end=1 ]", "min", 0.5), ("R{}=? [ F end>0 ]", "max", 1210)],
)
def test_the_order_of_the_sweeps_changes_only_the_last_digits(query, way, value):
    usual, plain = (
        getattr(feint.check(model(TIMERS), None, query.format(way), without=without).clean, way)
        for without in ([], ["depth-first"])
    )
    assert [usual, plain] == pytest.approx([value, value], rel=1e-8)
    assert usual != plain  # Otherwise only one order was tried.
