"""The docs say what the result files say."""

import re

import pytest

from experiments import publish, table2
from experiments.core import cells
from smgjax.errors import SmgjaxError
from tests.experiments.made_up import write

ADVICE = "Run python -m experiments.publish"


def test_the_docs_match_the_result_files():
    assert not [page.name for page in publish.changes()], ADVICE


@pytest.mark.parametrize("experiment", publish.PAPER, ids=lambda each: each.name)
def test_the_rendered_files_match_the_result_files(experiment):
    for path, text in experiment.texts(cells.RESULTS).items():
        assert path.read_text(encoding="utf-8") == text, ADVICE
    assert not any(
        each.data == cells.SMOKE_DATA for each in experiment.sheet(cells.RESULTS).results
    )


def test_every_table_is_on_a_page_and_every_figure_is_there():
    texts = {page: page.read_text(encoding="utf-8") for page in publish.pages(cells.ROOT)}
    shown = {name for text in texts.values() for name in re.findall(r"<!-- table: (\S+)", text)}
    assert shown >= set(publish.TABLES)
    for page, text in texts.items():
        for link in re.findall(r"!\[\w*\]\((\S*experiments/\S+)\)", text):
            assert (page.parent / link).is_file()


def test_the_map_of_the_paper_names_files_that_exist():
    text = (cells.ROOT / "docs" / "paper.md").read_text(encoding="utf-8")
    paths = re.findall(r"`([\w/]+\.py)`", text)
    assert len(paths) > 20
    for path in paths:
        assert (cells.ROOT / ("" if path.startswith("experiments") else "smgjax") / path).is_file()


def test_a_new_result_or_an_edit_makes_a_page_differ(tmp_path):
    page = tmp_path / "README.md"
    page.write_text("Before.\n<!-- table: table2 -->\nold\n<!-- end -->\nAfter.\n")
    assert publish.publish(tmp_path) == [page] and not publish.changes(tmp_path)
    write(tmp_path / "experiments" / "results", table2.EXPERIMENT, "dot", 0.1234)
    assert publish.publish(tmp_path) == [page]
    text = page.read_text(encoding="utf-8")
    assert text.startswith("Before.\n<!--") and text.endswith("-->\nAfter.\n")
    page.write_text(text.replace("0.1234", "0.1235"), encoding="utf-8")
    assert publish.changes(tmp_path) == {page: text}


def test_links_lead_from_each_page_to_the_results(tmp_path):
    (tmp_path / "docs").mkdir()
    pages = tmp_path / "README.md", tmp_path / "docs" / "a.md"
    for page in pages:
        page.write_text("<!-- table: own -->\n<!-- end -->\n" * 2)
    publish.publish(tmp_path, {"own": lambda results: r"\1 ![a]({results}/a.png)"})
    assert pages[0].read_text().count(r"\1 ![a](experiments/results/a.png)") == 2
    assert pages[1].read_text().count("(../experiments/results/a.png)") == 2


@pytest.mark.parametrize(
    "text",
    [
        "<!-- table: table9 -->\n<!-- end -->\n",
        "<!-- table: table2 -->\nProse.\n<!-- table: table4 -->\n<!-- end -->\n",
        "<!--table: table2-->\n<!-- end -->\n",
    ],
)
def test_bad_marks_are_refused_and_lose_nothing(tmp_path, text):
    (page := tmp_path / "README.md").write_text(text)
    with pytest.raises(SmgjaxError, match="table"):
        publish.publish(tmp_path)
    assert page.read_text() == text
