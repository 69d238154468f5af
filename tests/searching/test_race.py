import dataclasses
import itertools

import numpy as np

from smgjax.metrics import language
from smgjax.metrics.equivalence import make_probe
from smgjax.metrics.growth import WIDE_MUTATIONS
from smgjax.metrics.mutation import mutate
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.searching.breeding import Breeding, leaders
from smgjax.searching.halving import Raced, round_epochs
from smgjax.training.jobs import Candidate, Trial
from smgjax.training.recipes import PAPER, fast
from smgjax.training.search_space import SearchSpace

DOT = Candidate(parse("dot(u, v)"), "bpr", 0.02, 0.001)


def test_a_first_round_is_longer_where_an_epoch_has_few_steps():
    small, large = fast(40_000, 5000, propagates=True), fast(800_000, 5000, propagates=True)
    assert round_epochs(small, None, 3) == (20, 40, 80)
    assert round_epochs(large, None, 3) == (12, 36, 108)
    assert round_epochs(small, 5, 2) == (5, 10)


def test_halving_continues_the_best_third_from_their_states():
    asked = []

    def fit(jobs):
        """Fitness is the rate, and falls after 3 epochs. A rate of 8 diverges after 1."""
        asked.append(
            [(job.candidate.rate, job.epochs, job.start and job.start.state) for job in jobs]
        )
        for index, job in enumerate(jobs):
            rate = job.candidate.rate
            fitness = None if rate == 8 and job.epochs > 1 else rate + (job.epochs == 3)
            status = "diverged" if fitness is None else "ok"
            yield index, Trial(job.candidate, status, fitness, job.epochs, state=(rate, job.epochs))

    raced = Raced(fit, 0, round_epochs(dataclasses.replace(PAPER, epochs=7), 1, 3))
    state, trials = raced.assess(raced.init(), [Candidate(DOT.metric, "bpr", x) for x in range(9)])
    assert asked[1:] == [[(x, 3, (x, 1)) for x in (6, 7, 8)], [(7, 7, (7, 3))]]
    assert [(each.status, each.fitness, each.epochs) for each in trials[5:]] == [
        ("ok", 5, 1),
        ("ok", 7, 3),
        ("ok", 8, 7),
        ("diverged", None, 3),
    ]
    _, (late,) = raced.assess(state, [Candidate(DOT.metric, "bpr", 4.5, 0)])
    assert late.epochs == 1


def test_a_deadline_leaves_a_candidate_with_its_last_whole_round():
    def fit(jobs):
        for index, job in enumerate(jobs):
            late = job.epochs > 1 or index > 1
            ending = ("unfinished",) if late else ("ok", job.candidate.rate, 1)
            yield index, Trial(job.candidate, *ending)

    raced = Raced(fit, 0, (1, 3))
    state, trials = raced.assess(raced.init(), [Candidate(DOT.metric, "bpr", x) for x in (1, 2, 3)])
    assert [(each.status, each.fitness) for each in trials] == [
        ("ok", 1),
        ("ok", 2),
        ("unfinished", None),
    ]
    assert state == ((1, 2), ())


def test_the_smaller_formula_wins_a_tie_and_no_formula_floods_the_population():
    def trial(text, fitness):
        return Trial(Candidate(parse(text), "bpr", 1, 1), "ok", fitness, 1)

    trials = [
        trial("dot(unit(u), add(v, unit(v)))", 0.3001),
        *(trial(f"{scale} * dot(u, v)", 0.3) for scale in (2, 3, 4)),
        trial("dot(u, unit(v))", 0.31),
    ]
    assert leaders(trials, 2) == [trials[4], trials[1], trials[2], trials[0]]


def test_children_change_only_what_is_free():
    probe = make_probe(language.Language(language.WIDE.operators, 13), 16)

    def children(space):
        proposer = Breeding(language.WIDE, probe, space, DOT, 2, 1, 200)
        proposal = proposer.ask([Trial(DOT, "ok", 1.0, 1)], np.random.default_rng(0))
        drawn = list(itertools.islice(proposal.candidates, 200))
        return [len({getattr(each, name) for each in drawn}) for name in ("loss", "rate", "l2")]

    assert children(SearchSpace(("bpr",), ("scale",))) == [1, 1, 1]
    assert children(SearchSpace(("bpr", "hinge"), ("scale", "l2", "rate"))) == [2, 5, 5]


def test_wide_mutations_stay_in_the_language():
    rng, tree, seen = np.random.default_rng(0), DOT.metric, set()
    for _ in range(200):
        tree = mutate(rng, language.WIDE, tree, WIDE_MUTATIONS)
        assert language.WIDE.admits(tree)
        assert parse(to_text(tree)) == tree
        seen |= {node.operator.name for _, node in tree.walk()}
    assert {"learned", "popularity", "power", "weights"} <= seen
