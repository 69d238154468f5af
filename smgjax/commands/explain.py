"""`smgjax explain`."""

import dataclasses
from typing import Any

from smgjax.commands.inputs import trees_as_text
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_latex, to_text
from smgjax.metrics.separation import Obstacle, separate
from smgjax.metrics.simplifying import simplify, simplify_for_ranking
from smgjax.metrics.tree import Depends, Tree
from smgjax.serving.config import ExplainConfig
from smgjax.serving.postgres import width_notices
from smgjax.serving.results import Explanation
from smgjax.settings import distribute
from smgjax.training.components import load_operators


def explain(formula: str | Tree, **settings: Any) -> Explanation:
    """Simplifies and typesets a formula, and says whether a vector index can serve it.

    Args:
        formula: Text such as `-l2_distance(u, v)`, or a tree.
        **settings: The flags of `smgjax explain`.
    """
    settings = trees_as_text({**settings, "formula": formula}, "formula")
    text = settings.pop("formula")
    (config,) = distribute(settings, ExplainConfig)
    tree = parse(text, load_operators(config.operators))
    if tree.written_weights and settings.get("dimensions") is None:
        config = dataclasses.replace(config, dimensions=len(tree.written_weights))
    simplified, ranks_as, found = simplify(tree), simplify_for_ranking(tree), separate(tree)
    texts = to_text(tree), to_text(simplified), to_latex(simplified), to_text(ranks_as)
    if isinstance(found, Obstacle):
        return Explanation(*texts, "rerank", config.dimensions, reason=found.reason)
    notices = width_notices(width := found.width(config.dimensions))
    if not any(Depends.ITEM in part.depends for part in found.item):
        notices.append("It gives every item the same score.")
    elif not any(Depends.USER in part.depends for part in found.query):
        notices.append("It gives every user the same order.")
    query, item = (tuple(map(to_text, side)) for side in found)
    return Explanation(*texts, "index", config.dimensions, query, item, width, None, tuple(notices))
