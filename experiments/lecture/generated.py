"""Generated collections. They say nothing about real queries."""

import json
from pathlib import Path
from typing import Any

import numpy as np

TOPICS, DOCUMENTS, QUERIES, WIDTH = 6, 90, 60, 8
_ROWS_AT_ONCE = 2**16


def write_topics(folder: Path) -> dict[str, Any]:
    """A small BEIR folder, and the flags for its vectors.

    A query wants its topic's documents, most of all one whose rare word it has. Vectors know only
    the topic, and have lengths that mean nothing.
    """
    rng = np.random.default_rng(0)
    words = [
        "".join(rng.choice(list("bcdfghklmnprtvwz"), 6)) for _ in range(8 * TOPICS + DOCUMENTS)
    ]
    centres, flags = rng.normal(size=(TOPICS, WIDTH)), {}
    (folder / "qrels").mkdir(parents=True, exist_ok=True)
    sides = ("queries", "query", QUERIES, 2), ("corpus", "document", DOCUMENTS, 12)
    for name, side, count, length in sides:
        ids, topics = [f"{side[0]}{number}" for number in range(count)], np.arange(count) % TOPICS
        with (folder / f"{name}.jsonl").open("w") as stream:
            for number, topic in enumerate(topics):
                common = [*(8 * topic + rng.integers(8, size=length)), rng.integers(8 * TOPICS)]
                rare = [8 * TOPICS + number] * (side == "document" or number % 4 > 0)
                text = " ".join(words[each] for each in (*common, *rare))
                print(json.dumps({"_id": ids[number], "title": "", "text": text}), file=stream)
        vectors = (centres[topics] + rng.normal(0, 0.6, (count, WIDTH))) * rng.lognormal(
            0, 0.5, (count, 1)
        )
        np.savez(folder / f"{side}.npz", ids=ids, vectors=vectors.astype(np.float32))
        flags[f"{side}_vectors"] = str(folder / f"{side}.npz")
    for place, part in enumerate(("train", "dev", "test")):
        rows = [
            f"q{query}\td{document}\t{3 if document == query else 1}\n"
            for query in range(place * QUERIES // 3, (place + 1) * QUERIES // 3)
            for document in range(query % TOPICS, DOCUMENTS, TOPICS)
        ]
        (folder / "qrels" / f"{part}.tsv").write_text(
            "query-id\tcorpus-id\tscore\n" + "".join(rows)
        )
    return flags


def write_vectors(folder: Path, documents: int, queries: int, width: int) -> dict[str, Any]:
    """The flags for a TREC qrels file and memory-mapped vectors.

    A query is a relevant document under noise, which is far stronger in half of the dimensions.
    """
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    rows = np.lib.format.open_memmap(folder / "document.npy", "w+", np.float32, (documents, width))
    for first in range(0, documents, _ROWS_AT_ONCE):
        block = rows[first : first + _ROWS_AT_ONCE]
        block[:] = rng.standard_normal(block.shape, np.float32)
    wanted = rng.choice(documents, queries, replace=False)
    noise = np.where(np.arange(width) % 2, 0.26, 0.13) * width**0.5
    asked = rows[wanted] + noise * rng.standard_normal((queries, width))
    np.save(folder / "query.npy", asked.astype(np.float32))
    rows.flush()
    (folder / "qrels.txt").write_text("".join(f"{q} 0 {d} 1\n" for q, d in enumerate(wanted)))
    flags = {"data": str(folder / "qrels.txt")}
    for side, count in (("query", queries), ("document", documents)):
        (folder / f"{side}.txt").write_text("\n".join(map(str, range(count))))
        flags[f"{side}_vectors"] = str(folder / f"{side}.npy")
        flags[f"{side}_ids"] = str(folder / f"{side}.txt")
    return flags
