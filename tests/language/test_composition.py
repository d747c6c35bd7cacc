"""system … endsystem, by the states that one step leads to."""

import itertools

import pytest

import feint

MODULES = """
    module p x : [0..2]; [a] x=0 -> (x'=1); [b] x=0 -> (x'=2); endmodule
    module q = p [x=y] endmodule
    module r z : [0..2]; [a] z=0 -> (z'=1); endmodule
    rewards [] true : 1; endrewards
"""


@pytest.mark.parametrize(
    ("system", "actions", "steps"),
    [
        ("p || q || r", "a b", "111 220"),
        ("p ||| q ||| r", "a b", "001 010 020 100 200"),
        ("(p ||| q) || r", "a b", "011 020 101 200"),
        ("p ||| q || r", "a b", "011 020 100 200"),
        ("p |[a]| q || r", "a b", "020 111 200"),
        ("(p || q) |[a, b]| r", "a b", "111"),
        ("(p || q) / {a} || r", "b a", "001 110 220"),
        ("p / {a, b} || q / {a} || r", "b a", "001 010 020 100 200"),
        ("p {a<-b, b<-a} || q || r {a<-c}", "b a c", "001 120 210"),
        ("p {b<-a} || r ||| q / {b} // a comment\n {a<-c}", "a c", "010 020 101 201"),
        ('"all" "two" || r endsystem system "two" p ||| q', "a b", "011 020 101 200"),
    ],
)
def test_first_steps(system, actions, steps):
    model = feint.Model.from_text(f"{MODULES} system {system} endsystem")
    assert model.outline().actions == model.program.actions == tuple(actions.split())
    states = ["".join(each) for each in itertools.product("012", "012", "01")]
    text = "+".join(
        f"(E [ X 100*x + 10*y + z = {int(s)} ] ? {2**i} : 0)" for i, s in enumerate(states)
    )
    found = int(feint.check(model, None, text).clean.max)
    assert [state for i, state in enumerate(states) if found >> i & 1] == steps.split()


def test_a_hidden_step_earns_the_reward_of_no_label():
    model = feint.Model.from_text(f"{MODULES} system (p || q || r) / {{a}} endsystem")
    clean = feint.check(model, None, "R=? [ C<=1 ]").clean
    assert (clean.min, clean.max) == (0, 1)
