"""A reward bound solved level by level, against the exact solution of its product."""

import random

import pytest

import feint
from feint.solver.reductions import epochs


def random_model(generator):
    """Choices that earn nothing lead upwards or stay put; the others lead anywhere.

    A run may end in a cycle that earns nothing.
    """
    commands, rewards = [], []
    for state in range(6):
        for choice in range(generator.randint(1, 2)):
            gain = generator.choice([0, 0, 0.5, 1, 2])
            targets = range(8) if gain else range(state + 1, 8)
            first, second = generator.choices(targets, k=2)
            effect = generator.choice(
                [f"(s'={first})", f"0.3:(s'={first}) + 0.7:(s'={second})"] * 4 + ["true"]
            )
            commands.append(f"[a{state}_{choice}] s={state} -> {effect};")
            rewards.append(f"[a{state}_{choice}] true : {gain};")
    commands.append("[] s=6 -> (s'=8); [] s=8 -> (s'=6);" * generator.randint(0, 1))
    module = f"module m s : [0..8]; {' '.join(commands)} endmodule"
    return feint.Model.from_text(f'mdp {module} rewards "r" {" ".join(rewards)} endrewards')


def test_the_bounds_enclose_the_exact_value_and_meet_at_zero_and_one(monkeypatch):
    used, original = [], epochs.by_epochs

    def recorded(*arguments):
        values = original(*arguments)
        used.extend([] if values is None else [values[:, 0]])
        return values

    monkeypatch.setattr(epochs, "by_epochs", recorded)
    generator, inner = random.Random(1), 0
    for _ in range(60):
        model, way = random_model(generator), generator.choice(["min", "max"])
        bound = '^{rew{"r"}' + generator.choice(["<=2", "<3.5", "<=0", ">=1.5", ">2"]) + "}"
        path = generator.choice([f"F{bound} s=7", f"s!=2 U{bound} s>=6", f"G{bound} s!=5"])
        text = f"P{way}=? [ {path} ]"
        exact = feint.check(model, None, text, exact=True).clean.exact[way]
        used.clear()
        assert getattr(feint.check(model, None, text).clean, way) == pytest.approx(float(exact))
        for lower, _, upper in used:
            assert float(lower) <= exact <= float(upper)
            assert (lower == upper) == (exact in (0, 1))
            inner += lower < upper
    assert inner > 10
