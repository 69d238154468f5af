"""What the tables and figures make of given results."""

import dataclasses
import re
import shlex

import pytest

from experiments import figure1b, figure3, table2, table5
from experiments.core import budgets, costs, quoted, running, script, tables
from experiments.core.budgets import CPU, PAPER
from experiments.core.machine import Machine
from experiments.core.tables import Code, Math, Table
from tests.experiments.made_up import MACHINE, write

TABLE_2, TABLE_5 = table2.EXPERIMENT, table5.EXPERIMENT


def line(experiment, results, start):
    lines = experiment.markdown(results).splitlines()
    return next(each for each in lines if each.startswith(f"| {start} |") and "not run" not in each)


@pytest.mark.parametrize(
    ("changes", "label"),
    [
        ({}, "paper: 50 × 100"),
        ({"seeds": 1}, "paper: 50 × 100"),
        ({"generations": 20}, "reduced: 50 × 20"),
        ({"generations": 0}, "reduced: 50 × 0"),
        ({"population": 10, "generations": 500}, "reduced: 10 × 500"),
        ({"generations": 200}, "enlarged: 50 × 200"),
        ({"epochs": 300}, "reduced: 50 × 100, at most 300 epochs"),
        ({"recipe": "fast"}, "reduced: 50 × 100, fast recipe"),
        ({"population": None, "generations": None}, "paper"),
    ],
)
def test_only_the_published_setting_is_labelled_as_the_papers(changes, label):
    assert dataclasses.replace(PAPER, **changes).label() == label


def test_budgets_coexist_and_the_largest_is_shown(tmp_path):
    write(tmp_path, TABLE_2, "es", 0.4, budget=CPU)
    assert "| 0.4000 ± 0.0010 | 0.2781 / 0.2187 | reduced: 20 × 10, fast recipe |" in line(
        TABLE_2, tmp_path, "LightGCN | AutoSMG-ES"
    )
    write(tmp_path, TABLE_2, "es", 0.1)
    write(tmp_path, TABLE_2, "es", 0.3, budget=dataclasses.replace(PAPER, generations=20))
    assert len(list(tmp_path.glob("cells/table2/*"))) == 3
    assert line(TABLE_2, tmp_path, "LightGCN | AutoSMG-ES").endswith(
        "| 0.2000 ± 0.0010 | 0.1000 ± 0.0010 | 0.2781 / 0.2187 | paper: 50 × 100 "
        "| 1 search × 3 seeds | 100 |"
    )


def test_several_searches_give_the_spread_and_none_is_dropped(tmp_path):
    for seed, ndcg in enumerate([0.1, 0.2, 0.3]):
        write(tmp_path, TABLE_2, "es", ndcg, seed=seed)
    assert "| 0.4000 ± 0.2000 | 0.2000 ± 0.1000 |" in line(TABLE_2, tmp_path, "LightGCN")
    write(tmp_path, TABLE_2, "es", None, seed=3)
    assert "| diverged | diverged |" in line(TABLE_2, tmp_path, "LightGCN")


def test_quoted_figures_are_those_of_their_data_set():
    assert quoted.table_2("lastfm", "lightgcn", "dot") == {"recall@20": 0.2680, "ndcg@20": 0.2096}
    assert quoted.table_2("gowalla", "mf", "dot") == {"recall@20": 0.1341, "ndcg@20": 0.1051}
    assert quoted.table_2("ml-1m", "lightgcn", "es")["ndcg@20"] == quoted.TABLE_5["es-mec"][1]
    assert quoted.table_2("ml-100k", "lightgcn", "dot") == {}


def test_the_commands_of_missing_cells_run_exactly_those(tmp_path, monkeypatch):
    write(tmp_path, TABLE_2, "dot", 0.2)
    write(tmp_path, TABLE_2, "mlp", 0.2, encoder="ncf", budget=CPU)
    asked = []
    monkeypatch.setattr(running, "run", lambda cell, site: asked.append(cell))
    for command in re.findall(r"`python -m experiments.table2 (.*)`", TABLE_2.markdown(tmp_path)):
        assert script.main(TABLE_2, [*shlex.split(command), f"--out={tmp_path}"]) == 0
    assert len(set(asked)) == len(asked) == 3 * 15 - 2
    assert all(cell.budget.label().startswith("paper") for cell in asked)


def test_missing_cells_show_their_saved_estimates(tmp_path):
    cells = [TABLE_5.cell("ml-1m", "lightgcn", row, PAPER, 0) for row in table5.ROWS]
    costs.save_estimates(tmp_path, "table5", dict.fromkeys(cells[:4], 3600), MACHINE)
    assert line(TABLE_5, tmp_path, "ML-1M, LightGCN").endswith("| – |")
    costs.save_estimates(tmp_path, "table5", {cells[4]: 7200}, MACHINE)
    assert "| 6 hours on 2 cores of a processor |" in TABLE_5.markdown(tmp_path)


def test_a_speed_up_compares_like_with_like(tmp_path):
    for seed, (vanilla, es) in enumerate([(100, 10), (280, 20)]):
        write(tmp_path, TABLE_5, "full", 0.2, budget=CPU, seed=seed, seconds=vanilla)
        write(tmp_path, TABLE_5, "es", 0.2, budget=CPU, seed=seed, seconds=es)
    write(tmp_path, TABLE_5, "surrogate", 0.2, budget=PAPER)
    write(tmp_path, TABLE_5, "es-mec", 0.2, budget=CPU, machine=Machine("another", 64))
    assert "| 12.0 ± 2.8 |" in line(TABLE_5, tmp_path, "With ES")
    for row in ("With SUR", "With ES and MEC"):
        assert "no vanilla run to match" in line(TABLE_5, tmp_path, row)


def test_a_curve_joins_only_points_of_one_budget(tmp_path):
    experiment = figure3.EXPERIMENT
    for ratio, ndcg, budget in [(0.1, 0.11, CPU), (0.2, 0.12, PAPER), (0.3, 0.13, CPU)]:
        write(tmp_path, experiment, f"ratio-{ratio}", ndcg, budget=budget)
    axes = figure3.draw(experiment.sheet(tmp_path)).axes[1]
    curves = [each.get_xydata().tolist() for each in axes.lines if each.get_linestyle() == "-"]
    assert curves == [[[0.1, 0.11], [0.3, 0.13]], [[0.2, 0.12]]]
    assert [each.get_text() for each in axes.texts] == ["not run"] * 7


def test_bars_stand_over_their_metrics(tmp_path):
    experiment = figure1b.EXPERIMENT
    write(tmp_path, experiment, "cosine", 0.1, budget=budgets.PAPER)
    write(tmp_path, experiment, "l2-tuned", 0.2)
    axes = figure1b.draw(experiment.sheet(tmp_path)).axes[1]
    names = [each.get_text() for each in axes.get_xticklabels()]
    bars = {names[round(bar.get_center()[0])]: bar.get_height() for bar in axes.patches}
    assert bars == {"Cosine": 0.1, "L2 distance": 0.2}


def test_text_stays_text():
    table = Table("5% & more", ["a_b", "c"], [["x|y ± 1", Math(r"\|u\|")], [Code("--a=b_c")]])
    assert tables.to_markdown([table], []).splitlines()[2:] == [
        r"| a\_b | c |",
        "|---|---|",
        r"| x\|y ± 1 | $`\Vert u\Vert `$ |",
        "| `--a=b_c` |  |",
    ]
    latex = tables.to_latex([table], [])
    assert r"\caption{5\% \& more}" in latex and latex.isascii()
    assert r"x$|$y $\pm$ 1 & $\|u\|$ \\" in latex and r"\texttt{-{}-a=b\_c} &  \\" in latex
