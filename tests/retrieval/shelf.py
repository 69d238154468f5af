"""A generated collection, read without smgjax."""

import collections
import json
import math

import numpy as np
import pytrec_eval
import Stemmer

SEARCH = {"population": 8, "generations": 1, "finalists": 1, "seeds": 2, "progress": False}
SEARCH |= {"epochs": 2}


def texts(folder, name):
    records = map(json.loads, (folder / f"{name}.jsonl").read_text().splitlines())
    return {each["_id"]: each["text"] for each in records}


def vectors(folder, side):
    with np.load(folder / f"{side}.npz") as arrays:
        return arrays["ids"].tolist(), arrays["vectors"]


def qrels(folder, *parts):
    found = collections.defaultdict(dict)
    for part in parts:
        for line in (folder / "qrels" / f"{part}.tsv").read_text().splitlines()[1:]:
            query, document, grade = line.split()
            found[query][document] = int(grade)
    return found


def bm25(folder, rows=None):
    """Queries, or those `rows` of them, × documents, by Lucene's formula."""
    stem = Stemmer.Stemmer("english").stemWords
    queries, documents = (
        [stem(text.split()) for text in texts(folder, name).values()]
        for name in ("queries", "corpus")
    )
    usual = np.mean([len(each) for each in documents])
    having = collections.Counter(word for each in documents for word in set(each))

    def weight(word, document):
        rarity = math.log(1 + (len(documents) - having[word] + 0.5) / (having[word] + 0.5))
        count = document.count(word)
        return rarity * count / (count + 1.5 * (0.25 + 0.75 * len(document) / usual))

    queries = queries if rows is None else [queries[each] for each in rows]
    return np.array([[sum(weight(w, d) for w in q if w in d) for d in documents] for q in queries])


def cosines(folder):
    (_, u), (_, v) = vectors(folder, "query"), vectors(folder, "document")
    return u @ v.T / np.linalg.norm(u, axis=1)[:, None] / np.linalg.norm(v, axis=1)


def as_run(scores):
    return {
        f"q{q}": {f"d{d}": float(x) for d, x in enumerate(row) if np.isfinite(x)}
        for q, row in enumerate(scores)
    }


def read_run(path):
    return pytrec_eval.parse_run(path.read_text().splitlines())


def measures(judgements, run):
    """trec_eval's, over every judged query."""
    tops = {q: dict(sorted(run[q].items(), key=lambda each: -each[1])[:10]) for q in judgements}
    names = {"ndcg@10": "ndcg_cut_10", "recall@10": "recall_10", "mrr@10": "recip_rank"}
    found = pytrec_eval.RelevanceEvaluator(judgements, set(names.values())).evaluate(tops)
    return {ours: np.mean([each[name] for each in found.values()]) for ours, name in names.items()}
