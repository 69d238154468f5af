"""What `smgjax data` reports."""

import dataclasses
import shlex
from typing import Any

REPEATED = "repeated pair"


@dataclasses.dataclass(frozen=True)
class DataSummary:
    """How a data set was read and split.

    Attributes:
        pairs: Distinct (user, item) pairs. With repeats, one may be in several parts.
        rows: Rows in the source, dropped ones included.
        dropped: Rows left out of the parts, by reason. With `repeats`, signals read repeated ones.
        cold_users: For `validation` and `test`, its users with no pair in an earlier part.
        retrieval: Whether the users are queries, and the items documents.
        cuts: For `validation` and `test`, the time at which it begins, if the split is in time.
        examples: The first three rows, as they were understood.
        out: The folder that the split was written to.
    """

    name: str
    users: int
    items: int
    pairs: int
    train: int
    validation: int
    test: int
    synthetic: bool
    repeats: bool
    rows: int
    dropped: dict[str, int]
    read_as: tuple[str, ...]
    split: str
    cold_users: dict[str, int]
    cold_items: dict[str, int]
    fingerprint: str
    notices: tuple[str, ...]
    retrieval: bool = False
    cuts: dict[str, str] = dataclasses.field(default_factory=dict)
    examples: tuple[dict[str, str], ...] = ()
    out: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def describe(self) -> str:
        """The summary as lines for a terminal."""
        facts = [
            ("Data", self.name + (" (synthetic)" if self.synthetic else "")),
            *(("Read", line) for line in self.read_as),
            *(("Row", _row(each)) for each in self.examples),
            ("Rows", f"{self.rows:,}"),
            *(("Dropped", f"{count:,} ({reason})") for reason, count in _unread(self).items()),
            *self._repeats(),
            ("Queries" if self.retrieval else "Users", f"{self.users:,}"),
            ("Documents" if self.retrieval else "Items", f"{self.items:,}"),
            ("Pairs", f"{self.pairs:,}"),
            ("Split", self.split),
            *(("Cut", f"{part} from {time}") for part, time in self.cuts.items()),
            ("Train", f"{self.train:,}"),
            ("Validation", f"{self.validation:,}{self._cold('validation')}"),
            ("Test", f"{self.test:,}{self._cold('test')}"),
            ("Fingerprint", self.fingerprint[:16]),
            *([] if self.out is None else [("Written", self._written())]),
            *(("Notice", notice) for notice in self.notices),
        ]
        return "\n".join(f"{label:<13}{text}" for label, text in facts)

    def _repeats(self) -> list[tuple[str, str]]:
        count = self.dropped.get(REPEATED) if self.repeats else None
        return [("Repeats", f"{count:,} (a pair counts once in each part)")] if count else []

    def _written(self) -> str:
        flags = f"--data={shlex.quote(self.out or '')}" + " --repeats" * self.repeats
        return f"train.csv, validation.csv and test.csv, which {flags} reads back"

    def _cold(self, part: str) -> str:
        users, items = self.cold_users[part], self.cold_items[part]
        shown = (users or items) and not self.retrieval
        return f" (cold users: {users:,}, cold items: {items:,})" if shown else ""


def losses(summary: DataSummary) -> list[str]:
    """Sentences on the rows that were dropped, and the users who are cold."""
    sentences = []
    if unread := _unread(summary):
        reasons = ", ".join(f"{count:,} ({why})" for why, count in unread.items())
        sentences.append(f"Of {summary.rows:,} rows, dropped: {reasons}.")
    if any(summary.cold_users.values()) and not summary.retrieval:
        sentences.append(
            f"Cold users, with no pair in an earlier part: {summary.cold_users['validation']:,} "
            f"in validation and {summary.cold_users['test']:,} in the test."
        )
    return sentences


def _unread(summary: DataSummary) -> dict[str, int]:
    return {why: n for why, n in summary.dropped.items() if why != REPEATED or not summary.repeats}


def _row(cells: dict[str, str]) -> str:
    ids = ("user", "item")
    return ", ".join(
        f"{role} {repr(cell) if role in ids else cell}" for role, cell in cells.items()
    )
