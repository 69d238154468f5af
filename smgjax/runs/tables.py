"""Evaluations as the rows of a table."""

from collections.abc import Sequence

from smgjax.verdict.records import Evaluation, ndcg


def to_rows(evaluations: Sequence[Evaluation]) -> list[dict[str, str]]:
    """A row for each, with the columns that any of them fills."""
    rows = [_row(each) for each in evaluations]
    names = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
    return [{name: row.get(name, "") for name in names} for row in rows]


def _row(evaluation: Evaluation) -> dict[str, str]:
    settings = [
        value if isinstance(value, str) else f"{name} {value:g}"
        for name, value in evaluation.settings.items()
    ]
    row = {"metric": evaluation.metric, "trained with": ", ".join(settings)}
    if evaluation.status != "ok":
        row["status"] = evaluation.status
    if evaluation.validation:
        row["validation ndcg"] = f"{ndcg(evaluation.validation):.4f}"
    for name, value in (evaluation.test or {}).items():
        spread = f" ± {evaluation.test_spread[name]:.4f}" if evaluation.test_spread else ""
        row[f"test {name}"] = f"{value:.4f}{spread}"
    return row
