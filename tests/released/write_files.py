"""Writes one small file of each stored format, with whichever feint is installed.

    python -m tests.released.write_files FOLDER

The files in tests/released/files were written by release 6267240. Never write them again: a
release that changes a format adds a folder of its own.
"""

import json
import os
import sys
from pathlib import Path

import torch

import feint
import feint.simulation
import feint.sweep
from feint.cli.main import run
from tests.cli import bridge
from tests.simulation.rail import ENV

STUDY = f"""model = "bridge.prism"
constants = {{ N = 3 }}
policy = "walker.onnx"
property = '{bridge.FALL}'
analysis = ["check", "fgsm", "impact", "verify"]
features = "wind"
epsilon = 1
"""
EVERY_KEY = (
    "--observe x,wind --actions go,brace --on-disabled first --stochastic --temperature 0.5 "
    "--mean 1,0.5 --variance 4,0.25 --clip-obs 0.9"
)


def main(folder):
    os.chdir(folder)
    bridge.write_files(Path())
    model, policy = feint.Model("bridge.prism", {"N": 3}), feint.Policy("walker.onnx")
    threat = feint.Threat(["wind"], 1)
    feint.verify(model, policy, bridge.FALL, threat).attack().save("plain.json")
    ordered = "Pmax=? [ (F wind=1) & (F<=3 fallen) ]"
    feint.verify(model, policy, ordered, threat, budget=1).attack().save("memory.json")

    run(f"inspect bridge.prism bare.onnx --const N=3 {EVERY_KEY} --write keys.onnx".split())
    Path("bare.onnx").unlink()
    keyed = feint.verify(model, feint.Policy("keys.onnx"), bridge.FALL, threat)
    Path("keys-result.json").write_text(json.dumps(keyed.to_json(), indent=1) + "\n")

    Path("study.toml").write_text(STUDY)
    feint.sweep.run("study.toml", workers=1)

    torch.set_num_threads(1)
    trained = feint.simulation.train_predictor(ENV, "rail.pt", frames=600, updates=400, width=16)
    Path("rail-result.json").write_text(json.dumps(trained.to_json(), indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
