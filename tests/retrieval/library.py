"""A collection in which vectors, words and the judgements of other queries each know a part."""

import json

import numpy as np

TOPICS, DOCUMENTS, QUERIES = 10, 260, 360
PARTS = {"train": range(150), "dev": range(150, 280), "test": range(280, QUERIES)}
EVERY_SIGNAL = (
    "z(dense(name=first)) + 0.5 * z(dense(l2_distance(u, v), name=second)) + 0.3 * z(lexical)"
    " + 0.4 * asinh(z(similar_queries(b=0.5, beta=0.25, name=second, temperature=0.2)))"
    " + 0.3 * z(co_relevance(beta=0.25, lexical=0.2)) + 0.1 * history * z(feedback(lexical=0.5))"
    " + 0.2 * z(popularity) + 30 * rrf(run) + 0.1 * z(feedback(-l1_distance(u, v)))"
)


def relevant(query):
    """The one whose rare word it has, and three of its topic that nothing else tells apart."""
    return {query % 200: 2} | {query % TOPICS + each: 1 for each in (200, 220, 240)}


def write(folder):
    """The flags of a BEIR folder with two models and a run."""
    rng, flags = np.random.default_rng(0), {"query_vectors": [], "document_vectors": []}
    words = ["".join(rng.choice(list("bcdfghklmnprtvwz"), 6)) for _ in range(500)]
    (folder / "qrels").mkdir(parents=True)
    for name, letter, count in ("queries", "q", QUERIES), ("corpus", "d", DOCUMENTS):
        with (folder / f"{name}.jsonl").open("w") as stream:
            for n in range(count):
                own = [n % 200] * (n % 3 > 0) if letter == "q" else [n]
                text = " ".join(
                    words[x] for x in [*own, *rng.integers(440, 500, rng.integers(2, 7))]
                )
                print(json.dumps({"_id": f"{letter}{n}", "text": text}), file=stream)
    for model, width in ("first", 12), ("second", 8):
        centres, own = rng.normal(size=(TOPICS, width)), rng.normal(0, 0.5, (DOCUMENTS, width))
        for side, rows in ("query", np.arange(QUERIES) % 200), ("document", np.arange(DOCUMENTS)):
            vectors = centres[rows % TOPICS] + own[rows] + rng.normal(0, 0.4, (len(rows), width))
            vectors *= rng.lognormal(0, 0.2, (len(rows), 1))
            path, ids = folder / f"{model}_{side}.npz", [f"{side[0]}{n}" for n in range(len(rows))]
            np.savez(path, ids=ids, vectors=vectors.astype(np.float32))
            flags[f"{side}_vectors"].append(path)
    for part, queries in PARTS.items():
        rows = (f"q{q}\td{d}\t{grade}\n" for q in queries for d, grade in relevant(q).items())
        (folder / f"qrels/{part}.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(rows))
    with (folder / "engine.run").open("w") as stream:
        for query in range(QUERIES):
            scores = rng.normal(size=DOCUMENTS) + 2 * (np.arange(DOCUMENTS) == query % 200)
            for rank, each in enumerate(np.argsort(-scores)[:8], 1):
                print(f"q{query} Q0 d{each} {rank} {scores[each] - 5:.5f} engine", file=stream)
    return {"data": folder, **flags, "trec_run": folder / "engine.run"}


def vectors(folder, model):
    """Those of the queries and of the documents."""
    paths = (folder / f"{model}_{side}.npz" for side in ("query", "document"))
    return [np.load(each)["vectors"].astype(float) for each in paths]


def judged(*parts):
    matrix = np.zeros((QUERIES, DOCUMENTS))
    for query in (each for part in parts for each in PARTS[part]):
        matrix[query, list(relevant(query))] = 1
    return matrix
