"""What serving a formula will need, in words."""

from collections.abc import Sequence

from smgjax.blending.leaves import Leaf
from smgjax.metrics import operators as op
from smgjax.metrics.tree import Tree

_HELD = {
    ("popularity", "trend"): "a number for each item",
    ("wals", "spectral", "content", "dense", "feedback"): "a vector for each item",
    ("vectors", *op.ENCODER_SIGNALS): "a vector for each user and each item",
    ("neighbours", "near", "follows"): "each item's nearest items",
    ("ease",): "a weight for each pair of items, or on a large catalogue each item's largest",
    ("graph",): "every pair of the log, twice",
    ("lexical",): "each word's documents",
    ("similar_queries", "co_relevance"): "the judged queries and their documents",
    ("today",): "the lists that were given",
}
_AT_A_REFIT = {
    ("trend", "near", "follows"): "rows with times, up to the newest",
    ("vectors", "content"): "your own model's vectors, from the same rows",
    ("today",): "today's lists",
    ("similar_queries", "co_relevance"): "judgements of queries like those to come",
    ("run",): "the other engine's run",
}


def needs_of(tree: Tree, leaves: Sequence[Leaf] = ()) -> tuple[str, ...]:
    """`leaves` are the signals of a blend."""
    if not leaves:
        text = ", and a query's text for BM25" * tree.reads(op.LEXICAL)
        return (
            f"Each request: a user's id, a basket, or a query's vector{text}.",
            "In memory: a vector for each user and each item.",
        )
    names = [leaf.signal.name for leaf in leaves]
    reads = {leaf.signal.history for leaf in leaves}
    asked = {
        "a user's id or a basket": bool(reads & {"items", "counts"}) or "today" in names,
        "the order of its items": any(leaf.recency.get("recent") for leaf in leaves),
        "their ages, to weigh them as in the log": any(x.recency.get("half_life") for x in leaves),
        "the query's vector": any(
            x.signal.history == "query" for x in leaves if x.tree != op.LEXICAL()
        ),
        "its text": "lexical" in names or any(x.settings.get("lexical") for x in leaves),
        "the other engine's scores": "run" in names,
    }
    lines = {"Each request": [each for each in asked if asked[each]] or ["nothing"]}
    for title, table in (("In memory", _HELD), ("Each refit", _AT_A_REFIT)):
        own = {what: [x for x in signals if x in names] for signals, what in table.items()}
        lines[title] = [f"{what} ({', '.join(found)})" for what, found in own.items() if found]
    return tuple(f"{title}: {'; '.join(parts)}." for title, parts in lines.items() if parts)
