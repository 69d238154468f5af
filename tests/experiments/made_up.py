"""Result files with chosen figures, for testing what is made of them."""

from experiments.core import budgets, cells
from experiments.core.machine import Machine
from smgjax.verdict.records import Evaluation

MACHINE = Machine("a processor", 2)


def write(
    results,
    experiment,
    row,
    ndcg,
    *,
    data="lastfm",
    encoder="lightgcn",
    budget=budgets.PAPER,
    seed=0,
    seconds=1.0,
    machine=MACHINE,
):
    """Recall is twice `ndcg`, and both spread by 0.001. None stands for a diverged training."""
    (row,) = (each for each in experiment.rows[encoder] if each.name == row)
    cell = experiment.cell(data, encoder, row, budget, seed)
    test = ndcg and {"recall@20": 2 * ndcg, "ndcg@20": ndcg}
    best = Evaluation(
        *("dot(u, v)", "ok" if test else "diverged", {"rate": 0.001, "l2": 0.0001}, test, test),
        test_spread=test and dict.fromkeys(test, 0.001),
    )
    search = cells.Search((best,), 100, seconds, 0, {}, None) if row.command == "search" else None
    result = cells.Result(
        *(data, encoder, row.name, cell.budget, seed, tuple(range(budget.seeds)), cell.settings()),
        *({}, data, machine, {}, seconds, best, search),
    )
    cells.save(cell.path(results), result.to_dict())
