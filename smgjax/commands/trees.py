"""Formulas that a caller gives as trees, in place of text."""

from collections.abc import Iterable, Mapping
from typing import Any

from smgjax.metrics import operators as op
from smgjax.metrics.parsing import as_text
from smgjax.metrics.tree import Tree
from smgjax.training.components import load_operators


def trees_as_text(settings: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The settings with that one's trees as text, and their own operators among the `operators`."""
    given: Any = settings.get(name)
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    formulas = list(given) if several else [given]
    texts = [as_text(each) for each in formulas]
    found = {**settings, name: texts if several else texts[0]} if name in settings else {**settings}
    trees = [each for each in formulas if isinstance(each, Tree)]
    used = [node.operator for tree in trees for _, node in tree.walk()]
    if own := [each for each in used if each not in op.TABLE]:
        listed = load_operators(settings.get("operators") or ())
        found["operators"] = tuple(dict.fromkeys([*listed, *own]))
    return found
