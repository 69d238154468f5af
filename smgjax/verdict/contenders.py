"""Who takes part in a verdict, and who wins on validation."""

import dataclasses
from collections.abc import Iterable, Sequence

from smgjax.errors import SmgjaxError
from smgjax.metrics.equivalence import Probe, centred, find_twin, remember, signature
from smgjax.metrics.handmade import BASELINES, reads_popularity, with_popularity
from smgjax.metrics.scaling import DOT, facing_forward, scaled, split_scale
from smgjax.metrics.simplifying import simplify
from smgjax.metrics.tree import Tree
from smgjax.searching.breeding import merit
from smgjax.searching.screening import tree_of, with_gradient
from smgjax.training.jobs import Candidate
from smgjax.verdict.finals import Entry


@dataclasses.dataclass(frozen=True)
class Field:
    """Formulas that no ranking can confuse, and the places among them of each role.

    Attributes:
        finalists: The candidates from the search that are among them.
        previous: The winner of the run that this one started from.
    """

    formulas: tuple[Tree, ...]
    finalists: tuple[Candidate, ...]
    baseline: int
    hand_made: tuple[int, ...]
    previous: int | None


def assemble(
    probe: Probe,
    ranked: Iterable[Candidate],
    wanted: int,
    against: Tree | None,
    previous: Tree | None,
) -> Field:
    """The hand-made metrics, and the `wanted` best of the search that are none of those."""
    formulas: list[Tree] = []
    known = ()

    def enter(tree: Tree) -> int:
        """Its place, which is that of an earlier formula that differs only by a factor."""
        nonlocal known
        if (own := signature(centred(probe(tree).scores))) is not None:
            if (place := find_twin(known, own, length_tolerance=1.0)) is not None:
                return place
            known = remember(known, own, len(formulas))  # type: ignore[assignment]
        formulas.append(tree)
        return len(formulas) - 1

    hand_made = [enter(tree) for tree in BASELINES]
    baseline = enter(facing_forward(probe, against or DOT))
    earlier = None if previous is None else enter(previous)
    finalists: list[Candidate] = []
    for candidate in ranked:
        if len(finalists) == wanted:
            break
        if isinstance(with_gradient(probe)(candidate), str):
            continue
        scale, shape = split_scale(tree_of(candidate))
        before = len(formulas)
        if enter(scaled(simplify(shape), 1 if scale > 0 else -1)) == before:
            finalists.append(candidate)
    if any(map(reads_popularity, formulas)):
        hand_made += [enter(with_popularity(tree)) for tree in BASELINES]
    return Field(tuple(formulas), tuple(finalists), baseline, tuple(hand_made), earlier)


def by_merit(entries: Sequence[Entry], places: Iterable[int] | None = None) -> list[int]:
    """The places of the entries that did not fail, best on validation first."""
    places = range(len(entries)) if places is None else places
    sound = [place for place in places if not entries[place].failed]
    return sorted(
        sound, key=lambda place: -merit(entries[place].fitness, tree_of(entries[place].candidate))
    )


@dataclasses.dataclass(frozen=True)
class Roles:
    """Places in the field, all settled on validation.

    Attributes:
        challenger: The winner or, if that is the baseline, the runner-up.
    """

    winner: int
    baseline: int
    challenger: int
    hand_made: int
    previous: int | None


def assign(field: Field, entries: Sequence[Entry]) -> Roles:
    if entries[field.baseline].failed:
        name = entries[field.baseline].candidate.name
        raise SmgjaxError(f"The baseline {name} diverged at every setting. Lower --rate.")
    order = by_merit(entries)
    popular = reads_popularity(field.formulas[order[0]])
    rivals = [p for p in field.hand_made if popular or not reads_popularity(field.formulas[p])]
    return Roles(
        winner=order[0],
        baseline=field.baseline,
        challenger=next((place for place in order if place != field.baseline), field.baseline),
        hand_made=next(iter(by_merit(entries, rivals)), field.baseline),
        previous=field.previous if field.previous in order else None,
    )
