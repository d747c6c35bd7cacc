"""Draws the figures of docs/simulator-results.md from data/, and prints the rows of its tables.

python bench/atari/figures.py
"""

import io
import json
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from feint.report.simulation import figure, table

DATA = Path(__file__).parent / "data"
IMAGES = Path(__file__).parents[2] / "docs" / "images"
GAMES = ("Pong", "MsPacman", "Qbert", "Seaquest")
STYLES = {
    "emulator": {"color": "#2f6db5", "marker": "^"},
    "unsticky": {"color": "#2e7d4f", "marker": "v"},
    "learnt": {"color": "#c8402f", "marker": "o"},
    "unattacked": {"color": "#6b7280", "marker": "s", "linestyle": "--"},
}


def load(pattern):
    return {path.stem: json.loads(path.read_text()) for path in sorted(DATA.glob(pattern))}


def curve(game):
    runs = load(f"{game.lower()}-curve-*.json").values()
    points = sorted((run for run in runs if "beta" in run), key=lambda run: run["beta"])
    others = {run["tactic"]: run for run in runs if "beta" not in run}
    others["clean"] = others.pop("none", None)
    return {"tactic": "timed", "curve": points, **others} if points else None


def lures():
    """A panel for each game, with a line for each planner. They all face the same targets."""
    drawn = Figure(figsize=(10.4, 7.2), layout="constrained")
    for axes, game in zip(drawn.subplots(2, 2).flat, GAMES, strict=True):
        runs = load(f"{game.lower()}-lure-*.json").values()
        lines = {run["planner"]: (run, "success_rate") for run in runs}
        lines["unattacked"] = next(iter(runs)), "unattacked_success_rate"
        for label, (run, key) in lines.items():
            points = [(row["horizon"], 100 * row[key]) for row in run["by_horizon"]]
            axes.plot(*zip(*points, strict=True), label=label, **STYLES[label])
        axes.set(title=game, xlabel="horizon H (steps)", ylabel="targets reached (%)")
        axes.set(xticks=[horizon for horizon, _ in points], ylim=(-3, 103))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(fontsize=8, framealpha=0.7)
    return drawn


def save(panels, name):
    drawn = io.BytesIO()
    panels.savefig(drawn, dpi=100)
    # A palette makes the file a third of the size.
    Image.open(drawn).convert("RGB").quantize(128).save(IMAGES / name, optimize=True)


def main():
    curves = {game: found for game in GAMES if (found := curve(game))}
    save(figure(curves), "atari-timed.png")
    save(lures(), "atari-enchanting.png")
    for name, run in load("*.json").items():
        for row in table(run).rows if "tactic" in run else []:
            print("|", " | ".join([name, *row, f"{run['seconds']['cpu']:.0f} s"]), "|")


if __name__ == "__main__":
    main()
