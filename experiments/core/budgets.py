"""How much is spent on a cell, and how that is labelled."""

import dataclasses
from collections.abc import Collection
from typing import Any

MOST_EPOCHS = {"paper": 1000, "fast": 300}
"""Of a full training under each recipe. A test holds them against smgjax's."""


@dataclasses.dataclass(frozen=True)
class Budget:
    """Settings of `search` and `evaluate`. Those that do not bear on a cell are None.

    Attributes:
        epochs: A cap on full training, in place of the recipe's.
        seeds: How many seeds each final training has.
        users: How many users are validated and tested, if not all.
    """

    population: int | None
    generations: int | None
    recipe: str | None
    epochs: int | None
    seeds: int | None
    users: int | None = None

    def settings(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if x is not None and name != "users"}

    def without(self, names: Collection[str]) -> "Budget":
        return dataclasses.replace(self, **{name: None for name in vars(self) if name in names})

    def part_of(self, other: "Budget") -> bool:
        """Whether it is the other, but for settings that do not bear on its cell."""
        return self.users == other.users and self.settings().items() <= other.settings().items()

    def tag(self) -> list[str]:
        """Its part of a file's name."""
        forms = {"population": "p{}", "generations": "g{}", "epochs": "e{}", "seeds": "{}seeds"}
        own = [forms.get(name, "{}").format(value) for name, value in self.settings().items()]
        return own + [f"{self.users}users"] * bool(self.users)

    def size(self) -> int:
        """Orders the budgets of one cell: the formulas it may try, times the epochs of each."""
        return (self.population or 1) * ((self.generations or 0) + 1) * self._most_epochs()

    def label(self) -> str:
        """Whether it is the published setting, and what it is. The paper states no seeds."""
        spent = [
            (self.population, PAPER.population),
            (self.generations, PAPER.generations),
            (self._most_epochs(), MOST_EPOCHS["paper"]),
        ]
        gaps = [ours - theirs for ours, theirs in spent if ours is not None and theirs is not None]
        reduced = self.recipe == "fast" or min(gaps) < 0 or self.users
        parts = []
        if self.generations is not None:
            both = f"{self.population} × {self.generations}"
            parts.append(both if self.population else f"{self.generations} generations")
        if self.recipe == "fast":
            parts.append("fast recipe")
        if self.epochs is not None:
            parts.append(f"at most {self.epochs} epochs")
        if self.users:
            parts.append(f"{self.users:,} users ranked")
        word = "reduced" if reduced else "enlarged" if any(gaps) else "paper"
        return f"{word}: {', '.join(parts)}" if parts else word

    def _most_epochs(self) -> int:
        return self.epochs or MOST_EPOCHS[self.recipe or "paper"]


PAPER = Budget(population=50, generations=100, recipe="paper", epochs=None, seeds=3)

CPU = Budget(population=20, generations=10, recipe="fast", epochs=None, seeds=2)
"""The fast recipe converges. The paper's, cut short, would favour the formulas that start fast."""

SMOKE = Budget(population=6, generations=2, recipe="fast", epochs=10, seeds=2)
