"""What `smgjax data` reports."""

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True)
class DataSummary:
    """How a data set was read and split.

    Attributes:
        pairs: Distinct (user, item) pairs. With repeats, one may be in several parts.
        rows: Rows in the source, dropped ones included.
        dropped: Rows left out, by reason.
        cold_users: For `validation` and `test`, its users with no pair in an earlier part.
        retrieval: Whether the users are queries, and the items documents.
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

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def describe(self) -> str:
        """The summary as lines for a terminal."""
        facts = [
            ("Data", self.name + (" (synthetic)" if self.synthetic else "")),
            *(("Read", line) for line in self.read_as),
            ("Rows", f"{self.rows:,}"),
            *(("Dropped", f"{count:,} ({reason})") for reason, count in self.dropped.items()),
            ("Queries" if self.retrieval else "Users", f"{self.users:,}"),
            ("Documents" if self.retrieval else "Items", f"{self.items:,}"),
            ("Pairs", f"{self.pairs:,}"),
            ("Split", self.split),
            ("Train", f"{self.train:,}"),
            ("Validation", f"{self.validation:,}{self._cold('validation')}"),
            ("Test", f"{self.test:,}{self._cold('test')}"),
            ("Fingerprint", self.fingerprint[:16]),
            *(("Notice", notice) for notice in self.notices),
        ]
        return "\n".join(f"{label:<13}{text}" for label, text in facts)

    def _cold(self, part: str) -> str:
        users, items = self.cold_users[part], self.cold_items[part]
        shown = (users or items) and not self.retrieval
        return f" (cold users: {users:,}, cold items: {items:,})" if shown else ""
