"""A small log, and searches on it that take a moment. All share their shapes, to compile once."""

import json
import os
import subprocess
import sys

import numpy as np

USERS, ITEMS, EACH = 60, 40, 10

TRAINING = {"dimensions": 8, "epochs": 6, "batch_size": 128, "k": 5, "progress": False}
ES = TRAINING | {
    "method": "es",
    "recipe": "fast",
    "population": 6,
    "generations": 3,
    "proxy_epochs": 2,
    "verdict": False,
}
RACE = TRAINING | {"population": 8, "generations": 2, "proxy_epochs": 1, "loss": "bpr", "seeds": 2}
RACE |= {"method": "race", "rate": 0.02, "finalists": 2}


def write_log(path, seed=0):
    """Users choose the items nearest to them on a plane."""
    rng = np.random.default_rng(seed)
    distances = np.linalg.norm(rng.random((USERS, 1, 2)) - rng.random((ITEMS, 2)), axis=-1)
    chosen = np.argsort(distances, axis=1)[:, :EACH]
    rows = [f"u{user},i{item}" for user in range(USERS) for item in chosen[user]]
    path.write_text("\n".join(["user,item", *rows]) + "\n")
    return path


def flags(settings):
    return [
        f"--{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in settings.items()
    ]


def start(*words, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "smgjax", *map(str, words)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def history(run):
    return [json.loads(line) for line in (run / "candidates.jsonl").read_text().splitlines()]


def findings(result):
    """A result without its timings and its place."""
    content = result.to_dict()
    for moment in content["progress"]["timeline"]:
        del moment["seconds"]
    return {name: value for name, value in content.items() if name not in ("seconds", "out")}
