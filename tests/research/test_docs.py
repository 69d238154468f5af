"""The page on research, and the example of each name."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import smgjax
from smgjax import research
from tests.commands import small

PAGE = Path(__file__).parents[2] / "docs" / "research.md"
NAMES = {name: getattr(research, name) for name in research.__all__}


@pytest.mark.parametrize("name", NAMES)
def test_each_name_has_an_example_that_runs(name):
    text = inspect.cleandoc(NAMES[name].__doc__)
    example = doctest.DocTestParser().get_doctest(text, dict(NAMES), name, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed


def test_each_function_says_what_it_takes_and_gives():
    methods = [
        getattr(kind, name)
        for kind in (research.Surrogate, research.Proposer)
        for name in vars(kind)
        if not name.startswith("_")
    ]
    for function in [*filter(inspect.isfunction, NAMES.values()), *methods]:
        signature, text = inspect.signature(function), inspect.getdoc(function)
        for name in signature.parameters.keys() - {"self"}:
            assert re.search(rf"^Args:\n(    .*\n)*    \**{name}: ", text, re.M), (function, name)
        assert ("\nReturns:\n" in text) == (signature.return_annotation is not None), function


def test_the_page_rebuilds_the_papers_method(log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    training = {name: small.ES[name] for name in ("dimensions", "batch_size", "k", "recipe")}
    training |= {"progress": False}
    quick = {"epochs": 6, "verdict": False}
    parts, rebuilt, in_search = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S)
    tiny = f"data, training, size, generations = {str(log)!r}, {training}, 6, 3\n"
    parts, count = re.subn(r"data, training = .*\nsize, generations = .*\n", tiny, parts)
    assert count == 1 and len([line for line in rebuilt.splitlines() if line]) <= 30
    names = {}
    exec(parts + rebuilt, names)
    training |= quick
    names["training"] = training
    exec(in_search, names)

    smgjax.search(log, out=tmp_path / "es", method="es", population=6, generations=3, **training)
    ours, theirs = (
        [(row["metric"], row["fitness"]) for row in small.history(run) if row["epochs"]]
        for run in (tmp_path / names["result"].out, tmp_path / "es")
    )
    population, tried = names["state"]
    assert len(theirs) > 10 and ours == theirs
    assert [research.to_text(tree) for tree in tried] == [metric for metric, _ in theirs]
    assert population[0][0] == max(fitness for _, fitness in theirs)
