"""`smgjax explain`."""

import dataclasses
from typing import Any

from smgjax.blending.encoders import all_signals
from smgjax.blending.jobs import resolved
from smgjax.blending.leaves import Leaf
from smgjax.blending.shortlists import LENGTH
from smgjax.commands.inputs import trees_as_text
from smgjax.metrics import operators as op
from smgjax.metrics.blends import is_blend, signals_in
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_latex, to_text
from smgjax.metrics.separation import Obstacle, separate
from smgjax.metrics.simplifying import simplify, simplify_for_ranking
from smgjax.metrics.tree import Depends, Tree
from smgjax.serving.blends import indexed_leaf
from smgjax.serving.config import ExplainConfig
from smgjax.serving.needs import needs_of
from smgjax.serving.results import Explanation
from smgjax.serving.sql.script import width_notices
from smgjax.serving.stand_ins import own_code
from smgjax.settings import distribute
from smgjax.training.components import load_operators
from smgjax.training.config import ComputeConfig, TrainingConfig

_WIDTHS = ("factors", "rank", "dimensions")
"""The settings that give the length of a signal's vectors."""


def explain(formula: str | Tree, **settings: Any) -> Explanation:
    """Simplifies and typesets a formula, and says whether a vector index can serve it.

    Args:
        formula: Text such as `-l2_distance(u, v)` or `z(ease) + z(trend)`, or a tree.
        **settings: The flags of `smgjax explain`.
    """
    settings = trees_as_text({**settings, "formula": formula}, "formula")
    text = settings.pop("formula")
    (config,) = distribute(settings, ExplainConfig)
    tree = parse(text, load_operators(config.operators))
    if is_blend(tree) or op.is_named(tree):
        return _of_signals(tree, config.dimensions)
    if tree.written_weights and settings.get("dimensions") is None:
        config = dataclasses.replace(config, dimensions=len(tree.written_weights))
    simplified, ranks_as, found = simplify(tree), simplify_for_ranking(tree), separate(tree)
    texts = to_text(tree), to_text(simplified), to_latex(simplified), to_text(ranks_as)
    if isinstance(found, Obstacle):
        return Explanation(
            *texts, "rerank", config.dimensions, reason=found.reason, needs=needs_of(tree)
        )
    notices = width_notices(width := found.width(config.dimensions))
    if not any(Depends.ITEM in part.depends for part in found.item):
        notices.append("It gives every item the same score.")
    elif not any(Depends.USER in part.depends for part in found.query):
        notices.append("It gives every user the same order.")
    query, item = (tuple(map(to_text, side)) for side in found)
    facts: Any = {"width": width, "notices": tuple(notices), "needs": needs_of(tree)}
    return Explanation(*texts, "index", config.dimensions, query, item, **facts)


def _of_signals(tree: Tree, dimensions: int) -> Explanation:
    """It is not simplified: even a signal whose terms cancel names items for the shortlist."""
    signals = all_signals(TrainingConfig(), ComputeConfig())
    tree = resolved(tree, signals)
    leaves = [Leaf.of(each, signals) for each in signals_in(tree)]
    text, notices = to_text(tree), []
    if all(leaf.signal.history == "none" for leaf in leaves) and not tree.reads(op.HISTORY):
        notices.append("It gives every user the same order.")
    if own := ", ".join(own_code(tree)):
        notices.append(f"An export does not have the code of your {own}, so it approximates it.")
    found = Explanation(
        metric=text,
        simplified=text,
        latex=to_latex(tree),
        ranks_as=text,
        serving="rerank",
        dimensions=dimensions,
        notices=tuple(notices),
        signals=tuple(to_text(leaf.tree) for leaf in leaves),
        needs=needs_of(tree, leaves),
    )
    if (leaf := indexed_leaf(tree, signals)) is None:
        return dataclasses.replace(found, reason=_obstacle(tree, leaves))
    width = next((leaf.settings[name] for name in _WIDTHS if name in leaf.settings), dimensions)
    return dataclasses.replace(
        found,
        ranks_as=to_text(leaf.tree),
        serving="index",
        dimensions=width,
        query=("unit(u)" if leaf.signal.cosine else "u",),
        item=("unit(v)" if leaf.signal.cosine else "v",),
        width=width,
        notices=(*notices, *width_notices(width)),
    )


def _obstacle(tree: Tree, leaves: list[Leaf]) -> str:
    if op.is_named(tree):
        return f"{tree} has no vectors, and scores every item from the history"
    namers = "its signals take turns to name" if leaves[1:] else "its signal names"
    reason = f"{namers} a shortlist of {LENGTH} items, which the formula orders"
    if bare := list(dict.fromkeys(x.signal.name for x in leaves if x.signal.embed is None)):
        return f"{reason}, and {', '.join(bare)} {'have' if bare[1:] else 'has'} no vectors"
    return f"{reason}, and that order is not one dot product's"
