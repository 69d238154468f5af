"""All that a blend search settles on validation: what is done next, and when to stop.

Every signal is tried once, the cheapest first, and the dot product is tuned. Then rounds of
evolution alternate with tuning the signals that matter, until a round gains nothing. Each stage may
take a share of the time that is free, which is what is left less what the end would cost now.
"""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from smgjax.blending.encoders import encoder_leaf
from smgjax.blending.leaves import Leaf
from smgjax.blending.scoring import Scoring
from smgjax.metrics import operators as op
from smgjax.metrics.blends import METRIC, Term, signals_in, substituted, terms_of, with_settings
from smgjax.metrics.scaling import DOT
from smgjax.metrics.tree import Operator, Tree
from smgjax.ranking.measures import Measures, judged_users, ndcg
from smgjax.searching import loop
from smgjax.searching.blend import evolution
from smgjax.searching.blend.climbing import Climbed, climb
from smgjax.searching.blend.encoder import trained_dot
from smgjax.searching.blend.evolution import BlendEvolution, BlendFitness, Member
from smgjax.searching.blend.study import BlendStudy
from smgjax.searching.blend.terms import Sum, canonical
from smgjax.searching.blend.validation import MULTIPLY_ADDS_A_SECOND, Paces, Validation
from smgjax.searching.contracts import Equivalence, Method
from smgjax.searching.scheduler import Scheduler
from smgjax.training.jobs import Candidate, Trial
from smgjax.training.subsets import limit_eval_users
from smgjax.verdict.selection import MARGIN

SEARCH_USERS, MOST_USERS = 8000, 24_000
"""The most validation users that a signal is tuned on alone, and that blends are judged on."""
_WANTED_PAIRS = 30_000

_FIRST_FITS, _BASELINE, _EVOLVING, _SINGLES, _TUNING = 0.6, 0.35, 0.4, 0.4, 0.6
"""The stages' shares of the free time."""
_ROUNDS, _PATIENCE = 5, 8
_ROUND_GAIN, _GENERATION_GAIN = 0.003, 0.0005
"""The shares by which a round, and a generation, must raise the leader's merit to count."""
_WITHIN_REACH, _MOST_SINGLES = 0.8, 3
"""A signal is tuned alone if it scores this share of the best one."""
_FIRST_SHORTLIST, _FINALISTS = 4, 3
_ENCODER, _NAMED_ENCODER, _WIDENING = 0.3, 0.5, 0.1
_TRAININGS, _WITHOUT_KERNELS = 3, 10
"""An encoder costs about so many usual trainings, and in pure JAX so many times that."""
_DEAREST_FIT = 0.025
"""Tuning makes no signal dearer than this share of the budget, by its estimate."""
_WRITING = 1.0


class Validated(NamedTuple):
    """A formula as it would be served, and its measures on validation."""

    formula: Tree
    measures: Measures

    @property
    def leaf(self) -> Tree:
        """Of a signal alone."""
        return with_settings(signals_in(self.formula)[0], {METRIC: None})


class Choice(NamedTuple):
    """What validation has settled.

    Attributes:
        contenders: The winner first.
        baseline: The tuned dot product, or what the user compares with. None if there was no time.
        single: The best signal alone.
        previous: The winner of the run that this one started from.
        adds: For each term of the winner, the NDCG that is lost without it.
        tuned: Whether the baseline's tuning was finished.
    """

    contenders: Sequence[Validated]
    baseline: Validated | None
    single: Validated
    previous: Validated | None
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


@dataclasses.dataclass
class BlendSelection:
    """It sees the training and validation pairs only.

    Attributes:
        record: Is told the trials of each step.
        test_size: The test's training pairs and users, which its cost is estimated from.
        leaders: The best sum of each round, the latest last.
        tuned: The signals that were tuned alone to the end. Those `half_tuned` were cut short.
    """

    study: BlendStudy
    scheduler: Scheduler
    record: Callable[[Sequence[Trial]], None]
    test_size: tuple[int, int]
    leaders: list[Member] = dataclasses.field(default_factory=list)
    tuned: set[str] = dataclasses.field(default_factory=set)
    half_tuned: set[str] = dataclasses.field(default_factory=set)
    _population: Sequence[Member] = ()
    _generations: int = 0
    _left: Callable[[], float] = float

    def __post_init__(self) -> None:
        self.fits = self.study.fits(self.study.development, self.scheduler)
        self.paces = Paces(self.fits)
        self.search = self.blends = self._validation(SEARCH_USERS)

    def run(self) -> Choice:
        self._try_signals()
        if self.study.named_encoder:
            self._train_encoder()
        self._tune_baseline()
        for number in range(_ROUNDS):
            before = self.leaders[-1].merit if self.leaders else 0.0
            self._evolve()
            gained = self.leaders and self.leaders[-1].merit > before * (1 + _ROUND_GAIN)
            if (number > 1 and not gained) or number == _ROUNDS - 1:
                break
            self._tune_baseline()
            self._tune_singles()
            if number:
                self._tune_leader()
                continue
            if not self.study.named_encoder:
                self._train_encoder()
            self._widen()
        choice = self._choose(converged=bool(self.leaders) and not self.half_tuned)
        for line in self._limits():
            self.scheduler.progress.notice(line)
        return choice

    def settings_tried(self, formula: Tree) -> int:
        """For a single signal."""
        operators = [leaf.operator for leaf in signals_in(formula)]
        return max(1, sum([leaf.operator] == operators for leaf in self.search.alone))

    @property
    def singles(self) -> list[Validated]:
        """Each signal at its best settings, the best first."""
        best: dict[Operator, Tree] = {}
        for leaf in sorted(self.search.alone, key=lambda x: -ndcg(self.search.alone[x])):
            best.setdefault(leaf.operator, leaf)
        return [Validated(_alone(leaf), self.search.alone[leaf]) for leaf in best.values()]

    @property
    def baseline(self) -> Validated | None:
        """The best dot product."""
        dots = (x for x in self.singles if x.leaf.operator.name in op.DOT_SIGNALS)
        return next(dots, None)

    @property
    def single(self) -> Validated:
        """The best signal of those that the search may use."""
        allowed = (x for x in self.singles if self.study.allows(x.leaf))
        return next(allowed, self.singles[0])

    # The stages.

    def _try_signals(self) -> None:
        with self.scheduler.stage("Counting", lambda: -math.inf):
            self._score_alone(op.POPULARITY(), sure=True)
        with self._stage("Trying each signal", _FIRST_FITS):
            for leaf in self.study.starts(self.fits):
                if self._score_alone(leaf) is None and leaf not in self.search.refused:
                    self.half_tuned.add(leaf.operator.name)

    def _train_encoder(self) -> None:
        """One that was not named is trained if that is quick, and tuned only if it then leads."""
        if (study := self.study.encoder) is None:
            return
        named, usual = self.study.named_encoder, encoder_leaf(study.training)
        with self._stage("Training the encoder", _NAMED_ENCODER if named else _ENCODER):
            slowness = 1 if self.study.route.has_kernels else _WITHOUT_KERNELS
            if not named and _TRAININGS * slowness * self.paces.of(usual).fit > self._left():
                return
            bar = 0 if named or self.baseline is None else ndcg(self.baseline.measures)
            best, finished = trained_dot(study, self.scheduler, tuned_above=bar)
        with self._stage("Scoring the encoder", 1.0):
            leaf = encoder_leaf(study.training, best) if best.status == "ok" else None
            found = leaf and self._score_alone(leaf)
        if not found and named:
            self.scheduler.progress.notice(
                "The encoder is left out: it diverged, or could not be trained and tested in time."
            )
        elif found:
            (self.tuned if finished else self.half_tuned).add(usual.operator.name)

    def _tune_baseline(self) -> None:
        with self._stage("Tuning the dot product", _BASELINE):
            self._score_alone(first := self.study.first_dot(self.fits))
            for each in self.singles:
                if each.formula.operator is first.operator:
                    self._climb_alone(each, thorough=True)

    def _tune_singles(self) -> None:
        with self._stage("Tuning the best signals", _SINGLES):
            bar = _WITHIN_REACH * ndcg(self.singles[0].measures)
            others = (x for x in self.singles if x.leaf.operator.name not in op.DOT_SIGNALS)
            near = [each for each in others if ndcg(each.measures) >= bar][:_MOST_SINGLES]
            for each in sorted(near, key=lambda each: self.paces.price([each.leaf])):
                self._climb_alone(each, thorough=False)

    def _evolve(self) -> None:
        study, best, waited = self.study, 0.0, 0
        with self._stage("Evolving formulas", _EVOLVING):
            shortlist = self._shortlist()
            signals = [each for each in self.pool() if self._is_scored(shortlist, each)]
            starts = [*(each.terms for each in self._population), *study.earlier_sums]
            usable = [x for x in starts if {*signals_in(*(t.tree for t in x))} <= {*signals}]
            proposer = BlendEvolution(study.language, signals, *study.sizes, usable)
            fitness = BlendFitness(functools.partial(self.blends.members, shortlist))
            method, state = Method(proposer, fitness, Equivalence()), proposer.init()
            seed = study.seed * _ROUNDS + len(self.leaders)
            for _, trials, _ in loop.generations(method, seed) if signals else ():
                self._record(trials)
                self._generations += 1
                if not (state := proposer.tell(state, trials)).population:
                    break
                if state.population[0].merit > best * (1 + _GENERATION_GAIN):
                    best, waited = state.population[0].merit, -1
                spent = self._generations > study.last_generation
                if (waited := waited + 1) >= _PATIENCE or spent or self._left() <= 0:
                    break
            affordable = [x for x in state.population if self._can_test(x.formula)]
            if affordable:
                self._population = affordable
                self.leaders.append(affordable[0])

    def _tune_leader(self) -> None:
        """Each of its signals, by what the whole formula then scores."""
        if not self.leaders:
            return
        with self._stage("Tuning the formula's signals", _TUNING):
            leader, shortlist = self.leaders[-1], self._shortlist()
            for leaf in sorted(leader.signals, key=lambda each: self.paces.price([each])):
                tried: dict[Tree, Member | None] = {}
                score = functools.partial(self._score_within, leader, leaf, shortlist, tried)
                found = self._climb(self.fits.leaf(leaf), score)
                leader = tried.get(found.leaf) or leader
                if not found.finished:
                    self.half_tuned.add(leaf.operator.name)
            self._population = [leader, *self._population]

    def _widen(self) -> None:
        """Blends go on with more users, where each has few pairs and there is time."""
        held_out = self.study.development.held_out
        users = int(_WANTED_PAIRS * len(judged_users(held_out)) / held_out.nnz)
        more = self._validation(min(users, MOST_USERS))
        with self._stage("Adding users", _WIDENING):
            scoring = more.users * sum(self.paces.of(each).user for each in self.pool())
            if more.users > self.search.users and scoring < self._left():
                self.blends = more

    def _choose(self, *, converged: bool) -> Choice:
        """Each finalist is judged on its own shortlist. The first is, however late it is."""
        validation, against, previous = self.blends, self.study.against, self.study.previous
        earlier = [x for x in self.leaders[::-1] if self._can_test(x.formula)][:2]
        sums = [*evolution.front(self._population)[:_FINALISTS], *earlier]
        sums = list({tuple(t.tree for t in x.terms): x for x in sums}.values())

        def judged(member: Member) -> list[Member]:
            return validation.members(member.signals, [member.terms]) or []

        with self._stage("Judging the finalists", 1.0):
            fitted = [x for each in sums[1:] if self._can_judge(each) for x in judged(each)]
        with self.scheduler.stage("Judging the leader", lambda: -math.inf):
            fitted += judged(sums[0]) if sums else []
            blends = evolution.ranked(fitted)[:1] or fitted[-1:]
            blends = [x for x in blends if not x.is_a_signal]
            adds = {x.formula: self._what_terms_add(x) for x in blends}
            singles = filter(None, (self.single, self.baseline))
            measures = {x.formula: validation.single(x.leaf) for x in singles}
            for formula in filter(None, [*adds, previous, against]):
                measures[formula] = validation.measures(formula, sure=formula == against)
        found = {tree: Validated(tree, each) for tree, each in measures.items() if each}
        unseen = {x.formula: x.ndcg for x in blends}
        best_first = sorted(found.values(), key=lambda x: -self._priced(x, unseen.get(x.formula)))
        baseline = against or (self.baseline.formula if self.baseline else None)
        return Choice(
            best_first,
            baseline=found[baseline] if baseline else None,
            single=found[self.single.formula],
            previous=found.get(previous) if previous else None,
            adds=adds.get(best_first[0].formula, {}),
            tuned=against is not None or not self.half_tuned & {*op.DOT_SIGNALS},
            converged=converged,
        )

    def _what_terms_add(self, member: Member) -> dict[Tree, float]:
        others = [tuple(x for x in member.terms if x != term) for term in member.terms]
        found = len(others) > 1 and self.blends.members(member.signals, others)
        pairs = zip(member.terms, found or (), strict=False)
        return {term.tree: member.ndcg - each.ndcg for term, each in pairs}

    # Their steps.

    def _score_alone(self, leaf: Tree, *, sure: bool = False) -> float | None:
        search = self.search
        if leaf not in search.alone:
            if not (sure or self._can_try(leaf, search)) or not (measures := search.single(leaf)):
                return 0.0 if leaf in search.refused else None
            self._record([Trial(Candidate(_alone(leaf)), "ok", ndcg(measures), measures=measures)])
        return ndcg(search.alone[leaf])

    def _climb(self, leaf: Leaf, score: Any, *, thorough: bool = False) -> Climbed:
        most = _DEAREST_FIT * self.study.budget * MULTIPLY_ADDS_A_SECOND
        return climb(leaf, self.study.development, score, most_work=most, thorough=thorough)

    def _climb_alone(self, single: Validated, *, thorough: bool) -> None:
        leaf = self.fits.leaf(single.leaf)
        if (name := leaf.signal.name) in self.tuned:
            return
        if self._climb(leaf, self._score_alone, thorough=thorough).finished:
            self.tuned.add(name)
        (self.half_tuned.discard if name in self.tuned else self.half_tuned.add)(name)

    def _score_within(
        self,
        leader: Member,
        old: Tree,
        shortlist: Sequence[Tree],
        tried: dict[Tree, Member | None],
        new: Tree,
    ) -> float | None:
        if new not in tried:
            terms: Sum = canonical([Term(w, substituted(x, old, new)) for w, x in leader.terms])
            found = self._is_scored(shortlist, new) and self.blends.members(shortlist, [terms])
            tried[new] = found[0] if found else None
            self._record([evolution.to_trial(found[0])] if found else [])
        member = tried[new]
        return member and (0.0 if member.weak and new != old else member.merit)

    def _is_scored(self, shortlist: Sequence[Tree], leaf: Tree) -> bool:
        return self._can_try(leaf, self.blends) and self.blends.scored(shortlist, leaf)

    def _shortlist(self) -> list[Tree]:
        if self._population:
            return self._population[0].signals
        leaves = (each.leaf for each in self.singles)
        return list(itertools.islice(filter(self.study.allows, leaves), _FIRST_SHORTLIST))

    def pool(self) -> list[Tree]:
        """The leaves that formulas are made of."""
        best = [each.leaf for each in self.singles]
        leading = [leaf for each in evolution.front(self._population) for leaf in each.signals]
        starts = [x for x in self.study.starts(self.fits) if x in self.search.alone]
        leaves = [*leading, *best, *starts, *self.study.variants(self.fits, best)]
        return list(filter(self.study.allows, dict.fromkeys(leaves)))

    def _record(self, trials: Sequence[Trial]) -> None:
        if trials:
            self.record(trials)

    def _priced(self, each: Validated, fitness: float | None) -> float:
        """A blend counts with weights that were fitted on other users."""
        nodes = sum(term.tree.size for term in terms_of(each.formula))
        return (fitness or ndcg(each.measures)) * (1 - evolution.NODE_PRICE * nodes / 2)

    def _limits(self) -> Iterator[str]:
        yield from (f"Left out: {reason}" for reason in dict.fromkeys(self.search.refused.values()))
        tried = {leaf.operator.name for leaf in self.search.alone}
        if missing := sorted(self.half_tuned - tried):
            yield f"The time budget left out these signals: {', '.join(missing)}."
        if cut := sorted(self.half_tuned & tried):
            yield f"The time budget ended the tuning of {', '.join(cut)}."
        if self.blends.users < len(judged_users(self.study.development.held_out)):
            yield f"Validation ranks for {self.blends.users:,} of the users, and the test for all."

    def _validation(self, users: int) -> Validation:
        held_out = limit_eval_users(self.study.development, users).held_out
        return Validation(Scoring(self.fits, held_out, self.study.k), self.scheduler, self.paces)

    # Time.

    @contextlib.contextmanager
    def _stage(self, title: str, share: float) -> Iterator[None]:
        clock, reserve = self.scheduler, self._reserve()
        rest = reserve + (1 - share) * (clock.left() - reserve)
        self._left = lambda: clock.left() - max(rest, self._reserve())
        with clock.stage(title, lambda: rest):
            yield

    def _can_try(self, leaf: Tree, validation: Validation) -> bool:
        """Whether the stage has time for it, and the run then for its test."""
        pace = self.paces.of(leaf)
        seconds = pace.user * validation.users + pace.fit * (not self.paces.is_fitted(leaf))
        left = self._left()
        return seconds < left and seconds + self.testing(leaf) < self.scheduler.left()

    def _can_judge(self, member: Member) -> bool:
        return self._judging(member.signals) < self._left()

    def _can_test(self, formula: Tree) -> bool:
        return self.testing(formula, alone=True) < self.scheduler.left()

    def testing(self, *more: Tree, alone: bool = False) -> float:
        """Seconds for the test of what leads now, and of these. `alone` leaves the leader out."""
        leading = [] if alone else [each.formula for each in self._population[:1]]
        given = [x.formula for x in (*self.singles[:1], self.baseline) if x]
        given += filter(None, (self.study.against, self.study.previous))
        return MARGIN * self.test_seconds([*leading, *given, *more]) + _WRITING

    def test_seconds(self, formulas: Sequence[Tree]) -> float:
        growth = self.test_size[0] / max(1, self.paces.size.pairs)
        return self.paces.seconds(list(dict.fromkeys(formulas)), self.test_size[1], growth)

    def _reserve(self) -> float:
        leading = [leaf for each in self._population[:1] for leaf in each.signals]
        singles = [each.leaf for each in (*self.singles[:1], self.baseline) if each]
        return self.testing() + self._judging([*leading, *singles])

    def _judging(self, leaves: Sequence[Tree]) -> float:
        """A signal names its list, and is then scored on the shortlist."""
        return 2 * self.blends.users * sum(self.paces.of(leaf).user for leaf in leaves)


def _alone(leaf: Tree) -> Tree:
    """A signal as a formula of its own. A bare name would be a baseline's, which is tuned anew."""
    if leaf.operator.name in op.DOT_SIGNALS:
        return with_settings(leaf, {METRIC: DOT})
    return op.Z(leaf) if op.is_named(leaf) or leaf.operator is op.POPULARITY else leaf
