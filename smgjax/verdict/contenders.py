"""Who takes part in a verdict, and who wins on validation."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.equivalence import Probe, centred, find_twin, remember, signature
from smgjax.metrics.handmade import FOR_LOGS, HandMade
from smgjax.metrics.scaling import facing_forward, scaled, split_scale
from smgjax.metrics.separation import is_servable
from smgjax.metrics.simplifying import simplify
from smgjax.metrics.tree import Tree
from smgjax.searching.breeding import merit
from smgjax.searching.screening import with_gradient
from smgjax.training.jobs import Candidate, Trial


@dataclasses.dataclass(frozen=True)
class Field:
    """Formulas that no ranking can confuse, and the places among them of each role.

    Attributes:
        finalists: The candidates from the search that are among them, by place.
        previous: The winner of the run that this one started from.
        twins: For a finalist that is hand-made in disguise, the metric that it is.
    """

    formulas: tuple[Tree, ...]
    finalists: Mapping[int, Candidate]
    baseline: int
    hand_made: tuple[int, ...]
    previous: int | None
    twins: Mapping[int, Tree] = dataclasses.field(default_factory=dict)

    @property
    def plain(self) -> tuple[int, ...]:
        """The hand-made metrics that have no popularity term."""
        return tuple(p for p in self.hand_made if not self.formulas[p].reads(op.POPULARITY))


def assemble(
    probe: Probe,
    ranked: Sequence[Candidate],
    wanted: int,
    earlier: Sequence[Candidate] = (),
    *,
    against: Tree | None = None,
    previous: Tree | None = None,
    hand_made: HandMade = FOR_LOGS,
) -> Field:
    """The rivals, the `wanted` best of the search that are none of those, and its best start.

    The `earlier` finalists stay, whether or not they are still among the best.
    """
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

    def enter_finalist(candidate: Candidate) -> int:
        scale, shape = split_scale(candidate.metric)
        return enter(scaled(simplify(shape), 1 if scale > 0 else -1))

    rivals = [enter(tree) for tree in hand_made.rivals]
    baseline = enter(facing_forward(probe, against or hand_made.baseline))
    before = None if previous is None else enter(previous)
    given, best = len(formulas), set[int]()
    finalists = {enter_finalist(candidate): candidate for candidate in earlier}
    for candidate in ranked:
        if len(best) == wanted:
            break
        if isinstance(with_gradient(probe)(candidate), str):
            continue
        if (place := enter_finalist(candidate)) >= given:
            best.add(place)
            finalists.setdefault(place, candidate)
    starts = {split_scale(start)[1]: start for start in hand_made.starts}
    shapes = (split_scale(candidate.metric)[1] for candidate in ranked)
    if best_start := next(filter(None, map(starts.get, shapes)), None):
        enter(best_start)
    if any(tree.reads(op.POPULARITY) for tree in formulas):
        rivals += [enter(hand_made.with_popularity(tree)) for tree in hand_made.rivals]
    return Field(tuple(formulas), finalists, baseline, tuple(rivals), before)


def with_twins(
    field: Field, trials: Sequence[Trial], twin_of: Callable[[Tree], Tree | None]
) -> Field:
    """The field, with each contender that is hand-made as it was tuned counted as such."""
    others = {p: each.tree for p, each in enumerate(trials) if p not in field.hand_made}
    found = {place: twin for place, tree in others.items() if (twin := twin_of(tree))}
    twins = {
        p: twin for p, twin in found.items() if split_scale(twin)[1] != split_scale(others[p])[1]
    }
    return dataclasses.replace(field, hand_made=(*field.hand_made, *found), twins=twins)


def by_merit(trials: Sequence[Trial], places: Iterable[int] | None = None) -> list[int]:
    """The places of the trials that did not fail, best on validation first."""
    places = range(len(trials)) if places is None else places
    sound = [place for place in places if trials[place].status == "ok"]
    return sorted(sound, key=lambda place: -merit(trials[place].fitness or 0, trials[place].tree))


class Roles(NamedTuple):
    """Places in the field, all settled on validation.

    Attributes:
        challenger: The winner or, if that is the baseline, the runner-up.
    """

    winner: int
    baseline: int
    challenger: int
    hand_made: int
    previous: int | None = None

    @classmethod
    def alone(cls, baseline: int) -> "Roles":
        return cls(baseline, baseline, baseline, baseline)

    @property
    def places(self) -> list[int]:
        """Of all that have a role, and so must be tested."""
        return [place for place in dict.fromkeys(self) if place is not None]


def assign(field: Field, trials: Sequence[Trial], *, servable: bool = False) -> Roles:
    """With `servable`, only the baseline and what an index can serve may win."""
    if trials[field.baseline].status != "ok":
        name = trials[field.baseline].candidate.name
        raise SmgjaxError(f"The baseline {name} diverged at every setting. Lower --rate.")
    sound = by_merit(trials)
    order = [
        place
        for place in sound
        if not servable or place == field.baseline or is_servable(field.formulas[place])
    ]
    rivals = field.hand_made if field.formulas[order[0]].reads(op.POPULARITY) else field.plain
    best_rivals = [order[0]] if order[0] in rivals else by_merit(trials, rivals)
    return Roles(
        winner=order[0],
        baseline=field.baseline,
        challenger=next((place for place in order if place != field.baseline), field.baseline),
        hand_made=next(iter(best_rivals), field.baseline),
        previous=field.previous if field.previous in sound else None,
    )
