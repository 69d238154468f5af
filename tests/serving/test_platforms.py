"""What only goes wrong in a notebook, on Windows or on macOS."""

import ntpath
import os
import subprocess
import sys

import duckdb
import nbformat
import pytest
from nbclient import NotebookClient

import smgjax
from smgjax.runs import folder
from smgjax.serving.spelling import template
from tests.commands import small
from tests.serving import shop

IN_A_NOTEBOOK = """
import sys
sys.modules["ipywidgets"] = None
import smgjax
smgjax.recommend({run!r}, out="x.parquet")
"""


@pytest.mark.slow
def test_parquet_is_written_in_a_notebook_without_ipywidgets(fitted, tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    cell = nbformat.v4.new_code_cell(IN_A_NOTEBOOK.format(run=str(fitted(shop.DISTANCE))))
    NotebookClient(nbformat.v4.new_notebook(cells=[cell]), timeout=600).execute(cwd=tmp_path)
    assert len(duckdb.read_parquet(str(tmp_path / "x.parquet"))) == 10 * (len(shop.USERS) + 1)


def test_a_run_on_another_drive_finds_its_data(tmp_path, monkeypatch):
    def relpath(path, start=os.curdir):
        """As on Windows, with each folder of `tmp_path` on a drive of its own."""
        drives = [os.path.realpath(each).removeprefix(str(tmp_path))[1] for each in (path, start)]
        return ntpath.relpath(f"{drives[0]}:\\x", f"{drives[1]}:\\x")

    for drive in "CDE":
        (tmp_path / drive).mkdir()
    small.write_log(tmp_path / "C" / "log.csv")
    monkeypatch.chdir(tmp_path / "C")
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", relpath)
        smgjax.fit("log.csv", out=tmp_path / "D" / "run", **small.TRAINING)
        patch.chdir(tmp_path / "E")
        assert smgjax.fit(tmp_path / "D" / "run", out="again", progress=False).pairs == 600
    assert folder.read_config(tmp_path / "D" / "run").started_in == str(tmp_path / "C")


@pytest.mark.parametrize(
    ("text_model", "order"), [("a-model", "sentence_transformers faiss"), (None, "faiss")]
)
def test_faiss_is_imported_after_sentence_transformers(tmp_path, text_model, order):
    (tmp_path / "recommender.py").write_text(template("recommender.py"))
    for name in ("faiss", "sentence_transformers"):
        (tmp_path / f"{name}.py").write_text("print(__name__)")
    program = f"import recommender; recommender.import_faiss({text_model!r})"
    found = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert found.split() == order.split()
