"""Every script, for real, on generated data."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from matplotlib import image

import smgjax
from experiments import figure1b, figure3, table2, table3, table4, table5
from experiments.core import cells, running, sources
from smgjax.errors import SmgjaxError
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_latex

NDCG = "ndcg@20"


def saved(out, group, encoder="lightgcn"):
    return {each.row: each for each in cells.read_group(out, group) if each.encoder == encoder}


def shown(out, name):
    """The rows of a script's first table, by column."""
    table = json.loads((out / f"{name}.json").read_text())["tables"][0]
    return [dict(zip(table["columns"], row, strict=False)) for row in table["rows"]]


def refuse(*arguments, **settings):
    raise AssertionError("Nothing should be run.")


@pytest.fixture(scope="module")
def main_table(run):
    run(table2, "--encoders=lightgcn")
    return run(table2, "--encoders=mf,ncf", "--rows=dot")


@pytest.mark.slow
def test_table_2_shows_each_result_and_what_was_not_run(main_table):
    results, rows = saved(main_table, "table2"), shown(main_table, "table2")
    assert len(rows) == 15
    for row, line in zip(table2.ROWS, rows[8:], strict=True):
        best = results[row.name].best
        assert line["Method"] == row.title
        assert line["NDCG@20"] == f"{best.test[NDCG]:.4f} ± {best.test_spread[NDCG]:.4f}"
        assert line["Budget"].startswith("reduced") and line["Paper (quoted)"] == "–"
        assert best.test[NDCG] > 0.2  # Chance is about 0.07.
    assert [line["NDCG@20"] == "not run" for line in rows[:8]] == [False] * 2 + [True] * 6
    assert len({line["NDCG@20"] for line in (rows[0], rows[1], *rows[8:11])}) == 5


@pytest.mark.slow
def test_random_search_and_the_controller_get_evolutions_trainings(main_table):
    results = saved(main_table, "table2")
    wanted = results["es"].search.trained
    for row in ("random", "reinforce"):
        assert results[row].settings["trainings"] == results[row].search.trained == wanted


@pytest.mark.slow
def test_cells_share_their_trainings(main_table):
    # The dot product's trainings on validation and for the test, with each of two seeds.
    assert saved(main_table, "table2")["es"].search.borrowed >= 4


@pytest.mark.slow
def test_a_result_holds_what_gives_it_again_and_no_path(main_table):
    result = saved(main_table, "table2")["es"]
    again = smgjax.search(sources.source(result.data), **result.settings)
    assert again.winner.metric == result.best.metric
    assert again.winner.test == pytest.approx(result.best.test)
    assert result.seeds == (0, 1) and result.versions["jax"] and result.machine.cores >= 1
    assert 0 < result.search.seconds < result.seconds
    for path in main_table.glob("cells/*/*.json"):
        assert not re.search(r"[\"\s=]/\w", path.read_text())


@pytest.mark.slow
def test_finished_cells_are_not_run_again(main_table, run, monkeypatch):
    before = (main_table / "table2.tex").read_text()
    monkeypatch.setattr(running, "run", refuse)
    run(table2, "--encoders=lightgcn")
    run(table2, "--rows=dot", "--generations=7", "--search_seeds=3,4")
    (main_table / "table2.tex").unlink()
    run(table2, "--render")
    assert (main_table / "table2.tex").read_text() == before


@pytest.mark.slow
def test_an_interrupted_cell_resumes_to_the_same_result(main_table, run, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    flags = "--encoders=lightgcn", "--rows=es"
    with monkeypatch.context() as patch:
        patch.setattr("smgjax.runs.searching.conclude", interrupt)
        run(table2, *flags, out=tmp_path, status=130)
    assert not saved(tmp_path, "table2") and list(tmp_path.glob("runs/*/*/candidates.jsonl"))
    resumed = saved(run(table2, *flags, out=tmp_path), "table2")["es"]
    assert resumed.best == saved(main_table, "table2")["es"].best


def test_a_failed_cell_holds_up_only_those_that_need_it(run, tmp_path, monkeypatch, capsys):
    def fail(*arguments, **settings):
        raise SmgjaxError("Out of luck.")

    monkeypatch.setattr(smgjax, "search", fail)
    run(table2, "--encoders=lightgcn", "--rows=dot,random", out=tmp_path, status=1)
    assert list(saved(tmp_path, "table2")) == ["dot"]
    said = capsys.readouterr().err
    assert "Out of luck." in said and "which has not finished" in said


@pytest.mark.slow
def test_table_3_reads_the_runs_of_table_2(main_table, run, monkeypatch):
    monkeypatch.setattr(running, "run", refuse)
    run(table3, "--encoders=lightgcn")
    result = saved(main_table, "table2")["es"]
    lines = [line for line in shown(main_table, "table3") if line["Encoder"] == "LightGCN"][:3]
    formulas = [to_latex(parse(each.metric)) for each in result.search.finalists]
    assert [line["Formula"] for line in lines] == formulas
    assert result.search.finalists[0] == result.best
    assert float(lines[0]["Validation"]) >= float(lines[2]["Validation"])
    assert f"${formulas[0]}$" in (main_table / "table3.tex").read_text()


def test_table_4_as_a_command_goes_to_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [sys.executable, "-m", "experiments.table4", "--budget=smoke"]
    done = subprocess.run(command, cwd=cells.ROOT, capture_output=True, text=True, check=True)
    assert "| 120 | 150 | 1,800 | 0.10000 | 1,296 | 144 | 360 |" in done.stdout
    (written,) = tmp_path.glob("*/table4.md")
    assert written.read_text().strip() == done.stdout.strip()


@pytest.mark.slow
def test_table_5_times_searches_that_borrow_nothing(main_table, run, brief_surrogate):
    results = saved(run(table5), "table5")
    assert (results["es-mec"].best, results["es-mec"].search.borrowed) == (
        saved(main_table, "table2")["es"].best,
        0,
    )
    for row, line in zip(table5.ROWS, shown(main_table, "table5"), strict=True):
        search = results[row.name].search
        assert line["Speed-up"] == f"{results['full'].search.seconds / search.seconds:.1f}"
        assert "equivalent" not in search.counts or row.settings["mec"]
    assert [results[row].search.trained for row in ("full", "es", "surrogate")] == [14, 14, 6]


@pytest.mark.slow
def test_figure_1b_tunes_every_metric_alike(run):
    out = run(figure1b)
    results = saved(out, "figure1b")
    for name in figure1b.METRICS:
        untuned, tuned = results[name].best, results[f"{name}-tuned"].best
        assert untuned.trainings == 1 < tuned.trainings
        assert untuned.settings["loss"] == tuned.settings["loss"] == "bpr"
        assert untuned.test[NDCG] > 0.2  # A distance with the wrong sign would be near 0.
    assert image.imread(out / "figure1b.png").std() > 0
    assert (out / "figure1b.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_figure_3_gives_each_search_its_swept_setting(run):
    out = run(figure3, "--rows=population-10,ratio-0.1,ratio-1,stop-1", "--search_seeds=0,1")
    configs = {
        path.parent.name: json.loads(path.read_text())["settings"]
        for path in out.glob("runs/figure3/*/config.json")
    }
    names = ("population", "mutation_ratio", "proxy_epochs", "seed")
    points = [(10, 0.7, 10), (6, 0.1, 10), (6, 1.0, 10), (6, 0.7, 1)]
    assert {tuple(each[name] for name in names) for each in configs.values()} == {
        (*point, seed) for point in points for seed in (0, 1)
    }
    assert [line.get("Seeds") for line in shown(out, "figure3")].count("2 searches × 2 seeds") == 4
    assert image.imread(out / "figure3.png").std() > 0


@pytest.mark.slow
def test_a_dry_run_prices_what_is_left_and_writes_nothing(main_table, run, tmp_path, capsys):
    flags = "--encoders=lightgcn", "--rows=mlp,random", "--generations=100000"
    run(table2, *flags, "--dry_run", out=tmp_path)
    *lines, total = capsys.readouterr().out.splitlines()
    assert [line.split("-")[2] for line in lines] == ["mlp", "es", "random"]
    assert lines[0].endswith("seconds") and not lines[1].endswith("seconds")
    assert "To run: 3, in about" in total and not list(tmp_path.iterdir())
    shutil.copytree(main_table / "cells", tmp_path / "cells")
    run(table2, "--encoders=lightgcn", "--dry_run", out=tmp_path)
    assert capsys.readouterr().out == "Cells finished: 7. To run: 0.\n"


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--rows=dto", "Unknown row 'dto'. Choose from: dot, mlp"),
        ("--encoders=gcn", "Unknown encoder"),
        ("--encoders=mf --rows=es", "None of those"),
        ("--data=lastfm", "takes no --data"),
        ("--budget=cpu --data=nowhere", "Unknown data set"),
        ("--budget=huge", "budget"),
        ("--population=0", "--population must be at least 1"),
        ("--search_seeds=-1", "whole numbers"),
        ("--search_seeds=", "whole numbers"),
        ("--kernels=quick", "--kernels must be one of"),
        ("--colour=red", "colour"),
        ("lastfm", "Expected a flag"),
        (f"--out={cells.RESULTS}", "real results alone"),
        (f"--out={cells.RESULTS}/smoke", "real results alone"),
    ],
)
def test_mistakes_get_a_message(run, tmp_path, capsys, monkeypatch, flag, message):
    monkeypatch.setattr(running, "run", refuse)
    run(table2, *re.split(" (?=--)", flag), out=tmp_path, status=2)
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_help_lists_the_rows(run, capsys):
    run(table4, "--help")
    said = capsys.readouterr().out
    assert "sizes" in said and "dry_run" in said
