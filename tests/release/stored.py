"""Makes the run folders of today's format, once: `python -m tests.release.stored`."""

import contextlib
import json
import shutil
from pathlib import Path

import smgjax
from smgjax.runs.files import FORMAT
from tests.commands import small

HOME = Path(__file__).with_name("formats")

_SMALL = {"dimensions": 8, "epochs": 6, "batch_size": 128, "k": 5, "progress": False}
SEARCH = _SMALL | {"population": 8, "generations": 2, "proxy_epochs": 1, "seeds": 2}
SEARCH |= {"loss": "bpr", "rate": 0.02, "finalists": 2}
UNFINISHED = _SMALL | {"method": "es", "recipe": "fast", "population": 6, "generations": 3}
UNFINISHED |= {"proxy_epochs": 2, "verdict": False}
FIT = _SMALL | {"encoder": "dnn", "metric": "learned(2) * cos(hadamard(weights, u), v)"}

ASKED = {"search": {"users": ["u0", "u7", "nobody"]}, "fit": {"history": ["i1", "i2", "i3"]}}


def _make():
    small.write_log(Path("log.csv"))
    smgjax.search("log.csv", out="search", **SEARCH)
    smgjax.search("log.csv", out="unfinished", **UNFINISHED | {"generations": 1})
    smgjax.fit("log.csv", out="fit", **FIT)
    smgjax.evaluate("log.csv", out="evaluate", baseline="popularity", **_SMALL)
    for name in ("result.json", "model.npz"):
        Path("unfinished", name).unlink()
    for path in [*Path().glob("*/report.html"), *Path().glob("*/.lock")]:
        path.unlink()
    smgjax.export("search", out="export")
    for path in Path("export").iterdir():  # An export is read by its own code, and renewed by ours.
        if path.name != "export.json":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    smgjax.export("search", to="pgvector", out="pgvector")
    Path("pgvector/export.json").unlink()
    answers = {
        run: smgjax.recommend(run, k=3, **asked).to_dict()["recommendations"]
        for run, asked in ASKED.items()
    }
    Path("answers.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    (folder := HOME / str(FORMAT)).mkdir(parents=True)
    with contextlib.chdir(folder):
        _make()
