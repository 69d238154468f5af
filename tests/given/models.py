"""A model that is trained on a written split, and scored there, without smgjax."""

from typing import NamedTuple

import numpy as np
import pandas as pd

K = 5
QUICK = {"k": K, "generations": 1, "population": 6, "progress": False}


class Model(NamedTuple):
    users: list
    items: list
    u: np.ndarray
    v: np.ndarray

    def lists(self):
        orders = np.argsort(-self.u @ self.v.T, axis=1)
        return {
            user: [self.items[x] for x in own] for user, own in zip(self.users, orders, strict=True)
        }


def rows(split, *parts):
    return pd.concat([pd.read_csv(split / f"{part}.csv", dtype=str) for part in parts])


def items_by_user(split, *parts):
    return rows(split, *parts).groupby("user")["item"].agg(set).to_dict()


def svd(split, parts=("train",), rank=3):
    own = rows(split, *parts)
    matrix = pd.crosstab(own["user"], own["item"])
    u, spectrum, v = np.linalg.svd(matrix.to_numpy(float), full_matrices=False)
    return Model(list(matrix.index), list(matrix.columns), (u * spectrum)[:, :rank], v[:rank].T)


def write_vectors(place, model, name="svd"):
    np.savez(place / f"{name}_users.npz", ids=model.users, vectors=model.u)
    np.savez(place / f"{name}_items.npz", ids=model.items, vectors=model.v)
    return {f"{side}_vectors": place / f"{name}_{side}s.npz" for side in ("user", "item")}


def frame(model, length=None):
    lists = model.lists().items()
    found = [(user, x, n) for user, own in lists for n, x in enumerate(own[:length], 1)]
    return pd.DataFrame(found, columns=["user", "item", "rank"])


def write_lists(place, model):
    frame(model).sample(frac=1, random_state=0).to_csv(place / "today.csv", index=False)
    return place / "today.csv"


def ndcg(split, lists):
    """Of each tested user who has a list, once their earlier items are taken out of it."""
    seen, found = items_by_user(split, "train", "validation"), {}
    for user, wanted in items_by_user(split, "test").items():
        if user in lists:
            top = [each for each in lists[user] if each not in seen.get(user, ())][:K]
            gain = sum(1 / np.log2(n + 2) for n, each in enumerate(top) if each in wanted)
            found[user] = gain / sum(1 / np.log2(n + 2) for n in range(min(K, len(wanted))))
    return found


def mean_ndcg(split, lists):
    return np.mean([*ndcg(split, lists).values()])
