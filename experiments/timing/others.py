"""One dot-product candidate elsewhere: in tuned PyTorch, PyTorch Geometric, and `implicit`.

Each trains on the same pairs for the same epochs, and ranks every item for the same users.
Imports and the building of the graph are not timed.
"""

import itertools
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse
import torch

from smgjax.datasets.holdout import Holdout
from smgjax.datasets.load import load
from smgjax.ranking.measures import judged_users, measure

BATCH, DIMENSIONS, RATE, L2, K = 2048, 64, 1e-3, 1e-4, 20
_USERS_AT_ONCE = 512


def tuned(data: str, layers: int, epochs: int, device: str, runs: int = 1) -> dict[str, Any]:
    """The fastest of so many runs. On a GPU, the first one loads each kernel."""
    holdout = load(data).development()
    timings = [_tuned(holdout, layers, epochs, device) for _ in range(runs)]
    return min(timings, key=lambda timing: timing["seconds"])


def _tuned(holdout: Holdout, layers: int, epochs: int, device: str) -> dict[str, Any]:
    """A CSR product by Horner's rule that is its own backward pass, and fused Adam."""
    graph = _graph(holdout.train).to(device)

    def layer_mean(rows: torch.Tensor) -> torch.Tensor:
        mean = share = rows / (layers + 1) if layers else rows
        for _ in range(layers):
            mean = torch.addmm(share, graph, mean)
        return mean

    torch.manual_seed(0)
    table = 0.1 * torch.randn(sum(holdout.train.shape), DIMENSIONS, device=device)
    optimizer = torch.optim.Adam([table], RATE, fused=True)
    slope = torch.zeros_like(table)
    torch.addmm(table, graph, table)  # Loads the device's libraries.

    def step(batch: torch.Tensor) -> None:
        rows, size = batch.reshape(-1), batch.shape[1]
        vectors = layer_mean(table).index_select(0, rows)
        user, liked, other = vectors.view(3, size, -1)
        apart = other - liked
        weight = torch.sigmoid((user * apart).sum(1, keepdim=True)) / size
        pull = weight * user
        slopes = torch.cat([weight * apart, -pull, pull])
        if layers:
            spread = layer_mean(slope.zero_().index_add_(0, rows, slopes))
            table.grad = spread.index_add_(0, rows, table.index_select(0, rows), alpha=L2 / size)
        else:
            table.grad = slope.zero_().index_add_(0, rows, slopes.add_(vectors, alpha=L2 / size))
        optimizer.step()

    return _timed(holdout, epochs, step, lambda: layer_mean(table), device, None)


def geometric(data: str, layers: int, epochs: int, most_steps: int | None) -> dict[str, Any]:
    """`torch_geometric.nn.LightGCN`, used as its own example uses it."""
    from torch_geometric.nn import LightGCN

    holdout = load(data).development()
    users, items = holdout.train.nonzero()
    edges = torch.from_numpy(np.stack([users, items + holdout.train.shape[0]]).astype(np.int64))
    edges = torch.cat([edges, edges.flip(0)], dim=1)
    torch.manual_seed(0)
    model = LightGCN(sum(holdout.train.shape), DIMENSIONS, layers)
    torch.nn.init.normal_(model.embedding.weight, std=0.1)
    optimizer = torch.optim.Adam(model.parameters(), RATE)

    def step(batch: torch.Tensor) -> None:
        pairs = torch.cat([batch[[0, 1]], batch[[0, 2]]], dim=1)
        liked, other = model(edges, pairs).chunk(2)
        optimizer.zero_grad()
        model.recommendation_loss(liked, other, node_id=pairs.unique(), lambda_reg=L2).backward()
        optimizer.step()

    return _timed(holdout, epochs, step, lambda: model.get_embedding(edges), "cpu", most_steps)


def implicit_bpr(data: str, epochs: int) -> dict[str, Any]:
    """Plain tables by lock-free SGD at the library's defaults: another algorithm, and no graph."""
    import threadpoolctl
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    holdout = load(data).development()
    train, users = scipy.sparse.csr_matrix(holdout.train), judged_users(holdout.held_out)
    with threadpoolctl.threadpool_limits(1, "blas"):
        model = BayesianPersonalizedRanking(DIMENSIONS, iterations=epochs, random_state=0)
        began = time.perf_counter()
        model.fit(train, show_progress=False)
    top, _ = model.recommend(users, train[users], N=K)
    ndcg = _ndcg(holdout, top)
    return {"seconds": time.perf_counter() - began, "ndcg": ndcg}


def _timed(
    holdout: Holdout,
    epochs: int,
    step: Callable[[torch.Tensor], None],
    vectors: Callable[[], torch.Tensor],
    device: str,
    most_steps: int | None,
) -> dict[str, Any]:
    """With `most_steps`, the time of the other steps is extrapolated, and there is no quality."""
    steps = epochs * -(-holdout.train.nnz // BATCH)
    taken = min(steps, most_steps or steps)
    batches = itertools.islice(_batches(holdout.train, device), taken)
    began = time.perf_counter()
    for batch in batches:
        step(batch)
    trained = time.perf_counter()
    with torch.no_grad():
        ndcg = _ndcg(holdout, _top(holdout, vectors()))
    seconds = time.perf_counter() - began + (trained - began) * (steps / taken - 1)
    return {"seconds": seconds, "ndcg": ndcg if taken == steps else None}


def _graph(train: scipy.sparse.csr_array) -> torch.Tensor:
    both = scipy.sparse.block_array([[None, train], [train.T, None]], format="csr")
    both.sort_indices()
    degrees = np.diff(both.indptr)
    weights = (np.repeat(degrees, degrees) * degrees[both.indices].astype(np.float32)) ** -0.5
    arrays = both.indptr.astype(np.int32), both.indices.astype(np.int32), weights.astype(np.float32)
    starts, columns, values = map(torch.from_numpy, arrays)
    with warnings.catch_warnings(action="ignore"):
        return torch.sparse_csr_tensor(starts, columns, values, both.shape)


def _batches(train: scipy.sparse.csr_array, device: str) -> Iterator[torch.Tensor]:
    """Rows of the table, as users, liked items and other items, an epoch of pairs at a time."""
    users, items = train.shape
    pairs = torch.from_numpy(np.stack(train.nonzero()).astype(np.int64)).to(device)
    seen = (pairs[0] * items + pairs[1]).sort().values
    while True:
        triples = pairs[:, torch.randperm(train.nnz, device=device)][[0, 1, 1]]
        unsettled = torch.arange(train.nnz, device=device)
        while len(unsettled):
            triples[2, unsettled] = drawn = torch.randint(items, unsettled.shape, device=device)
            keys = triples[0, unsettled] * items + drawn
            unsettled = unsettled[seen[torch.searchsorted(seen[:-1], keys)] == keys]
        triples[1:] += users
        yield from triples.split(BATCH, dim=1)


def _top(holdout: Holdout, vectors: torch.Tensor) -> Any:
    users, items = judged_users(holdout.held_out), vectors[holdout.train.shape[0] :]
    tops = []
    for first in range(0, len(users), _USERS_AT_ONCE):
        block = users[first : first + _USERS_AT_ONCE]
        scores = vectors[block] @ items.T
        scores[holdout.train[block].nonzero()] = -torch.inf
        tops.append(scores.topk(K).indices.cpu().numpy())
    return np.concatenate(tops)


def _ndcg(holdout: Holdout, top: Any) -> float:
    relevant = holdout.held_out[judged_users(holdout.held_out)]
    return float(measure(top, relevant, K)[f"ndcg@{K}"].mean())
