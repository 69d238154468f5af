"""All that a blend search settles on validation: what is done next, and who wins.

Every signal is tried, the cheapest first, and a short evolution gives a first blend. The dot
product and the best signals are tuned. Then evolution alternates with tuning the leader's signals,
until a round gains nothing. On queries, that is first done without the signals of judgements.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from smgjax.blending.scoring import Scoring
from smgjax.metrics import operators as op
from smgjax.metrics.blends import signals_in, terms_of
from smgjax.metrics.tree import Tree
from smgjax.ranking.measures import judged_users, ndcg
from smgjax.searching.blend import evolution
from smgjax.searching.blend.evolution import Member
from smgjax.searching.blend.rounds import Rounds
from smgjax.searching.blend.singles import Singles, Validated
from smgjax.searching.blend.study import BlendStudy
from smgjax.searching.blend.timing import Paces, Timetable
from smgjax.searching.blend.validation import Validation
from smgjax.searching.scheduler import Scheduler
from smgjax.training.jobs import Trial
from smgjax.training.subsets import limit_eval_users

SEARCH_USERS, MOST_USERS = 8000, 24_000
"""The most validation users that a signal is tuned on alone, and that blends are judged on."""

_WANTED_PAIRS = 30_000
_FIRST_FITS, _BASELINE, _SINGLES, _EVOLVING, _TUNING = 0.6, 0.4, 0.4, 0.5, 0.6
_ENCODER, _NAMED_ENCODER, _WIDENING, _UNSUPERVISED = 0.3, 0.5, 0.1, 0.3
"""The stages' shares of the free time."""
_ROUNDS, _ROUND_GAIN = 4, 0.003
"""A round must raise the leader's merit by this share, or it is the last."""
_FIRST_PATIENCE, _PATIENCE = 2, 8
_FINALISTS, _EARLIER_LEADERS = 3, 2


class Choice(NamedTuple):
    """What validation has settled.

    Attributes:
        contenders: The winner first.
        baseline: The tuned dot product, or what the user compares with. None if there was no time.
        single: The best signal alone.
        previous: The winner of the run that this one started from.
        unsupervised: If the winner reads judgements, the best formula that does not.
        adds: For each term of the winner, the NDCG that is lost without it.
        tuned: Whether the baseline's tuning was finished.
    """

    contenders: Sequence[Validated]
    baseline: Validated | None
    single: Validated
    previous: Validated | None
    unsupervised: Validated | None
    adds: Mapping[Tree, float]
    tuned: bool
    converged: bool

    @property
    def winner(self) -> Validated:
        return self.contenders[0]

    @property
    def challenger(self) -> Validated:
        """The winner or, if that is the baseline, the runner-up."""
        return next((each for each in self.contenders if each != self.baseline), self.winner)


class BlendSelection:
    """It sees the training and validation pairs only.

    Args:
        record: Is told the trials of each step.
        test_size: The test's training pairs and users, which its cost is estimated from.
    """

    def __init__(
        self,
        study: BlendStudy,
        scheduler: Scheduler,
        record: Callable[[Sequence[Trial]], None],
        test_size: tuple[int, int],
    ) -> None:
        self.study, self.scheduler = study, scheduler
        self.fits = study.fits(study.development, scheduler)
        self.paces = Paces(self.fits)
        first = self._validation(SEARCH_USERS)
        self.timetable = Timetable(scheduler, self.paces, test_size, self._leading, first.users)
        self.singles = Singles(study, first, self.timetable, record)
        self.rounds = Rounds(study, self.singles, first, self.timetable, record, study.allows)
        self.unsupervised = dataclasses.replace(self.rounds, allows=self._is_free, leaders=[])

    def run(self) -> Choice:
        stage, singles, rounds = self.timetable.stage, self.singles, self.rounds
        with stage("Counting", None):
            for leaf in filter(None, (op.POPULARITY(), self.study.baseline)):
                singles.score(leaf, sure=True)
        with stage("Trying each signal", _FIRST_FITS):
            singles.try_each()
        with stage("Evolving formulas", _EVOLVING):
            rounds.evolve(_FIRST_PATIENCE)
        steps = self._tune_singles, self._train_encoder
        for step in reversed(steps) if self.study.named_encoder else steps:
            step()
        self._widen()
        if any(map(self.study.is_supervised, rounds.pool())):
            self._alternate(self.unsupervised, _UNSUPERVISED)
        self._alternate(rounds, 1.0)
        self._tune_singles(last=True)
        choice, limits = self._choose(), list(singles.limits())
        if (users := rounds.validation.users) < len(judged_users(self.study.development.held_out)):
            limits.append(f"Validation ranks for {users:,} of the users, and the test for all.")
        for line in limits:
            self.scheduler.progress.notice(line)
        return choice

    def _alternate(self, rounds: Rounds, share: float) -> None:
        merit = 0.0
        for number in range(1, _ROUNDS + 1):
            with self.timetable.stage("Evolving formulas", share * _EVOLVING):
                rounds.evolve(_PATIENCE)
            before, merit = merit, rounds.leaders[-1].merit if rounds.leaders else 0.0
            if merit <= before * (1 + _ROUND_GAIN) or number == _ROUNDS:
                break
            self._tune_singles()
            with self.timetable.stage("Tuning the formula's signals", share * _TUNING):
                rounds.tune_leader()

    def _is_free(self, leaf: Tree) -> bool:
        """Of judgements."""
        return self.study.allows(leaf) and not self.study.is_supervised(leaf)

    def _tune_singles(self, *, last: bool = False) -> None:
        """What is finished is not done again."""
        with self.timetable.stage("Tuning the dot product", 1.0 if last else _BASELINE):
            self.singles.tune_dot()
        with self.timetable.stage("Tuning the best signals", 1.0 if last else _SINGLES):
            self.singles.tune_best()

    def _train_encoder(self) -> None:
        if (study := self.study.encoder) is None:
            return
        named = self.study.named_encoder
        with self.timetable.stage("Training the encoder", _NAMED_ENCODER if named else _ENCODER):
            leaf = self.singles.trained_encoder(study)
        with self.timetable.stage("Scoring the encoder", 1.0):
            found = leaf and self.singles.score(leaf)
        if named and not found:
            self.scheduler.progress.notice(
                "The encoder is left out: it diverged, or could not be trained and tested in time."
            )

    def _widen(self) -> None:
        """Blends go on with more users, where each has few pairs and there is time."""
        held_out = self.study.development.held_out
        users = _WANTED_PAIRS * len(judged_users(held_out)) // held_out.nnz
        more = self._validation(max(1, min(users, MOST_USERS)))
        with self.timetable.stage("Adding users", _WIDENING):
            scoring = more.users * sum(self.paces.of(each).user for each in self.rounds.pool())
            if more.users > self.rounds.validation.users and scoring < self.timetable.left():
                self.rounds.validation = self.unsupervised.validation = more
                self.timetable.judged_users = more.users

    def _choose(self) -> Choice:
        validation, singles = self.rounds.validation, self.singles
        study, against, previous = self.study, self.study.against, self.study.previous
        blends = [*self._best_blend(self.unsupervised), *self._best_blend(self.rounds)]
        own = singles.validated(study.baseline) if study.baseline else None
        free = next((each for each in singles.ranked if self._is_free(each.leaf)), None)
        with self.timetable.stage("Judging the winner", None):
            adds = {each.formula: _what_terms_add(validation, each) for each in blends}
            alone = [each for each in (singles.best, singles.dot, own, free) if each]
            measures: Any = {x.formula: validation.single(x.leaf) or x.measures for x in alone}
            for formula in filter(None, [*adds, study.fusion, previous, against]):
                measures[formula] = validation.measures(formula, sure=formula == against)
        found = {tree: Validated(tree, each) for tree, each in measures.items() if each}
        unseen = {each.formula: each.ndcg for each in blends}

        def merit(each: Validated) -> float:
            """A blend counts with weights that were fitted on other users."""
            nodes = sum(term.tree.size for term in terms_of(each.formula))
            fitness = unseen.get(each.formula, ndcg(each.measures))
            return fitness * (1 - evolution.NODE_PRICE * nodes)

        best_first = sorted(found.values(), key=merit, reverse=True)
        usual = own or singles.dot
        baseline = against or (usual.formula if usual else None)
        unsupervised = (
            x for x in best_first if not any(map(study.is_supervised, signals_in(x.formula)))
        )
        best_free = next(unsupervised, None)
        return Choice(
            best_first,
            baseline=found[baseline] if baseline else None,
            single=found[singles.best.formula],
            previous=found.get(previous) if previous else None,
            unsupervised=None if best_free is best_first[0] else best_free,
            adds=adds.get(best_first[0].formula, {}),
            tuned=bool(against or own) or not singles.half_tuned & {*op.DOT_SIGNALS},
            converged=not (singles.half_tuned or singles.untried),
        )

    def _best_blend(self, rounds: Rounds) -> list[Member]:
        """Each finalist is judged on its own shortlist. The leader is, however late that is."""
        timetable = self.timetable
        earlier = [x for x in rounds.leaders[::-1] if timetable.can_test(x.formula)]
        front = [*rounds.population[:1], *evolution.front(rounds.population)[:_FINALISTS]]
        finalists = [*front, *earlier[:_EARLIER_LEADERS]]
        finalists = list({tuple(term.tree for term in x.terms): x for x in finalists}.values())

        def judged(member: Member) -> list[Member]:
            return rounds.validation.members(member.signals, [member.terms]) or []

        with timetable.stage("Judging the finalists", 1.0):
            others = (each for each in finalists[1:] if timetable.can_judge(each.formula))
            fitted = [found for each in others for found in judged(each)]
        with timetable.stage("Judging the leader", None):
            fitted += judged(finalists[0]) if finalists else []
        best = evolution.ranked(fitted)[:1] or fitted[-1:]
        return [each for each in best if not each.is_a_signal]

    def _leading(self) -> tuple[list[Tree], list[Tree]]:
        singles = filter(None, (*self.singles.ranked[:1], self.singles.dot))
        study, free = self.study, self.unsupervised.population[:1]
        given = filter(None, (study.against, study.previous, study.fusion, *study.given))
        blend = [each.formula for each in self.rounds.population[:1]]
        return blend, [*(each.formula for each in singles), *(x.formula for x in free), *given]

    def _validation(self, users: int) -> Validation:
        held_out = limit_eval_users(self.study.development, users).held_out
        return Validation(Scoring(self.fits, held_out, self.study.k), self.scheduler, self.paces)


def _what_terms_add(validation: Validation, member: Member) -> dict[Tree, float]:
    others = [tuple(each for each in member.terms if each != term) for term in member.terms]
    found = len(others) > 1 and validation.members(member.signals, others)
    pairs = zip(member.terms, found or (), strict=False)
    return {term.tree: member.ndcg - each.ndcg for term, each in pairs}
