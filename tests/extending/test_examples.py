"""The examples in docs/, run as they stand."""

import json
import re
import runpy
import shlex
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import smgjax
from smgjax.cli.main import run
from smgjax.training.components import with_components
from smgjax.training.config import TrainingConfig
from tests.commands import small

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "docs" / "examples"
LORENTZ = f"{EXAMPLES / 'own_operator.py'}:LORENTZ"


@pytest.mark.parametrize(
    "name",
    [
        "own_loss.py",
        pytest.param("own_operator.py", marks=pytest.mark.slow),
        pytest.param("own_encoder.py", marks=pytest.mark.slow),
    ],
)
def test_an_example_learns_alike_from_python_and_from_the_manuals_command(
    name, capsys, monkeypatch
):
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    from_python = capsys.readouterr().out.split()[-1]
    manual = (ROOT / "docs" / "extending.md").read_text()
    (command,) = re.findall(rf"^smgjax (evaluate .*{name}.*)", manual, re.M)
    monkeypatch.chdir(ROOT)
    assert run([*shlex.split(command), "--json"]) == 0
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert f"{result['test']['ndcg@20']:.4f}" == from_python
    assert result["test"]["ndcg@20"] > 0.3  # A random order gives about 0.03.


@pytest.mark.slow
def test_the_example_signal_is_blended_in_a_search_and_scored_by_the_manuals_command(
    capsys, monkeypatch
):
    runpy.run_path(str(EXAMPLES / "own_signal.py"), run_name="__main__")
    assert "z(together" in capsys.readouterr().out
    manual = (ROOT / "docs" / "extending.md").read_text()
    (command,) = re.findall(r"^smgjax (evaluate .*own_signal.*)", manual, re.M)
    monkeypatch.chdir(ROOT)
    assert run([*shlex.split(command), "--json"]) == 0
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert result["test"]["ndcg@20"] > 0.3


@pytest.mark.slow
def test_a_search_with_a_users_operator_compiles_once(tmp_path, compilations):
    log, out = small.write_log(tmp_path / "log.csv"), tmp_path / "run"
    settings = small.ES | {"operators": LORENTZ, "method": "random"}
    smgjax.search(log, out=out, **settings | {"generations": 5})  # Each way to rank is met.
    trainers = compilations.count("jit(advance)")
    assert 1 <= trainers <= 2  # For the training pairs, and for those with the validation pairs.
    compilations.clear()
    smgjax.search(log, out=out, **settings | {"generations": 13})
    later = [row for row in small.history(out) if row["generation"] > 5 and row["status"] == "ok"]
    assert len({row["metric"] for row in later if "lorentz" in row["metric"]}) >= 3
    assert compilations == []


@pytest.mark.slow
def test_the_notebook_is_interrupted_and_resumes(tmp_path, monkeypatch):
    for name in ("TMPDIR", "IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(EXAMPLES / "search.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=600).execute()
    outputs = {cell.id: cell.get("outputs") for cell in notebook.cells}
    interrupted, resumed = (
        "".join(each.get("text", "") for each in outputs[name]) for name in ("interrupt", "resume")
    )
    assert "Interrupted." in interrupted
    assert "The search has not finished." in interrupted
    assert "Generation 4/4, best" in resumed
    (shown,) = [each.data["text/html"] for each in outputs["resume"] if "data" in each]
    (path,) = tmp_path.glob("*/orders/result.json")
    result = smgjax.SearchResult.read(path)
    assert result.verdict.sentences[0] in shown
    assert shown.count("<math") == 1 + len(result.contenders)
    assert shown.count("<tr>") == 1 + len(result.contenders) + len(result.references)


def test_the_manuals_python_runs(capsys):
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)
    names = {}
    exec(program, names)
    assert capsys.readouterr().out == "index\n"
    config = with_components(TrainingConfig(operators=names["MIDPOINT"]))
    assert config.operators == (names["MIDPOINT"],)
