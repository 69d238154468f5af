"""The scripts of the paper's tables and figures stand on the public names alone."""

import ast
import importlib

import pytest

import smgjax
from experiments.core import budgets, costs, sources
from experiments.core.cells import ROOT
from smgjax import research
from smgjax.datasets.load import NAMES
from smgjax.searching.config import SearchConfig
from smgjax.training import recipes

PUBLIC = {
    "smgjax",
    *(f"smgjax.{name}" for name in smgjax.__all__),
    *(f"smgjax.research.{name}" for name in research.__all__),
}
SCRIPTS = sorted(
    path.stem for path in ROOT.glob("experiments/*.py") if path.stem.startswith(("table", "figure"))
)


def names_in(text):
    """All that is imported, and all that is reached from `smgjax` or `research` by dots."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            yield from (f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value).removeprefix("smgjax.")
            if owner in ("smgjax", "research"):
                yield f"smgjax.{'research.' * (owner == 'research')}{node.attr}"


def private_names(text):
    return {name for name in names_in(text) if name.split(".")[0] == "smgjax"} - PUBLIC


def files_behind(module, found):
    """Adds the file of a module of `experiments`, and those of all that it imports from there."""
    path = ROOT / module.replace(".", "/")
    for file in (path.with_suffix(".py"), path / "__init__.py"):
        if file.is_file() and file not in found:
            found.add(file)
            for name in (module, *names_in(file.read_text())):
                if name.startswith("experiments."):
                    files_behind(name, found)
                    files_behind(name.rpartition(".")[0], found)
    return found


@pytest.mark.parametrize("script", [*SCRIPTS, "claims", "tuned"])
def test_a_script_and_all_that_it_imports_use_only_public_names(script):
    files = files_behind(f"experiments.{script}", set())
    assert {"script.py", "running.py", "costs.py"} <= {file.name for file in files}
    assert not {file.name: names for file in files if (names := private_names(file.read_text()))}


def test_the_check_sees_every_script_and_each_way_to_a_private_name():
    assert len(SCRIPTS) >= 6
    assert all(importlib.import_module(f"experiments.{name}").EXPERIMENT for name in SCRIPTS)
    for text in (
        "import smgjax.runs.files",
        "from smgjax import runs",
        "def late():\n    from smgjax.errors import SmgjaxError",
        "from smgjax.research.trees import parse",
        "import smgjax\nsmgjax.training.limits.cores()",
        "from smgjax import research\nresearch.arguments",
    ):
        assert private_names(text), text


def test_what_the_scripts_assume_of_smgjax_holds():
    both = {"paper": recipes.PAPER, "fast": recipes.fast(1, 1, propagates=False)}
    assert {name: each.epochs for name, each in both.items()} == budgets.MOST_EPOCHS
    assert {name: each.validate_every for name, each in both.items()} == costs.VALIDATE_EVERY
    es = SearchConfig(method="es").completed()
    assumed = costs.PROXY_EPOCHS, costs.MUTATION_RATIO, costs.FINALISTS
    assert (es.proxy_epochs, es.mutation_ratio, es.finalists) == assumed
    assert set(sources.NAMES) <= set(NAMES)


def test_a_cell_is_priced_by_its_trainings():
    price, short = costs.Price(epoch=2, ranking=1), {"recipe": "fast", "epochs": 10, "seeds": 3}
    full, tested = 10 * 2 + 2, 3 * (22 + 8 * 2 + 1)
    search = short | {"population": 10, "generations": 4}
    for settings, seconds in [
        (short, tested),
        (short | {"tune": True}, tested + 20 * full),
        (search | {"method": "es", "proxy_epochs": 5}, (10 + 4 * 7) * 11 + 4 * tested),
        (search | {"method": "full", "mutation_ratio": 0.5}, (10 + 4 * 5) * full + 4 * tested),
        (search | {"method": "surrogate"}, 10 * full + 4 * tested),
    ]:
        assert costs.training_seconds(settings, price) == seconds
