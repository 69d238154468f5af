import math
import types

import numpy as np
import pytest
from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout
from smgjax.metrics import language
from smgjax.metrics.equivalence import make_probe
from smgjax.metrics.handmade import FOR_LOGS, MIX, for_retrieval
from smgjax.metrics.language import HYBRID
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.metrics.scaling import split_scale
from smgjax.training.freedom import Freedom
from smgjax.training.jobs import Candidate, Job, Outcome
from smgjax.verdict import contenders, tuning
from smgjax.verdict.breakdown import break_down
from smgjax.verdict.finals import Entry
from smgjax.verdict.judgement import judge

SETUP = types.SimpleNamespace(
    candidate=lambda metric: Candidate(metric, "bpr", 0.02, 1e-3),
    settled=lambda candidate: candidate,
    full_job=lambda candidate, seed: Job(candidate, seed, 1),
)
FREE = Freedom(("bpr", "softmax", "hinge"), ("scale", "l2", "rate"))


@pytest.fixture(scope="module")
def probe():
    return make_probe(language.WIDE, 16)


def hill(jobs):
    """Best under the softmax with scale 4, L2 0.08 and rate 0.01: far from any start."""
    for index, job in enumerate(jobs):
        point = job.candidate
        ratios = split_scale(point.metric)[0] / 4, point.l2 / 0.08, point.rate / 0.01
        fitness = 100 + (point.loss == "softmax") - sum(math.log(each) ** 2 for each in ratios)
        yield index, Outcome("ok", 1, {"ndcg@1": fitness}, "")


def test_the_climb_leaves_any_grid_to_reach_the_top(probe):
    starts = tuning.starting_points(SETUP, probe, FREE, parse("dot(u, v)"))
    (best,) = tuning.tune(SETUP, hill, FREE, [starts], 0)
    found = best.candidate
    assert (found.loss, found.name, found.rate) == ("softmax", "4 * dot(u, v)", 0.01)
    assert found.l2 == pytest.approx(0.08, rel=0.1)
    assert best.trainings < 70


def test_every_contender_gets_a_finalists_settings_and_the_same_rounds(probe):
    hint = Candidate(parse("4 * dot(u, v)"), "softmax", 0.01, 0.08)
    texts = "dot(u, v)", "-l2_distance(u, v)"
    starts = [tuning.starting_points(SETUP, probe, FREE, parse(each), [hint]) for each in texts]
    assert starts[0][-1] == hint
    assert (starts[1][-1].l2, split_scale(starts[1][-1].metric)[0] < -4) == (0.08, True)
    cut = tuning.tune(SETUP, hill, FREE, starts[:1] * 2, 0, lambda number, trainings: number < 2)
    assert [each.trainings for each in cut] == [16, 16]


def field_of(probe, *texts):
    return contenders.assemble(
        probe, [SETUP.candidate(parse(each)) for each in texts], 2, None, None
    )


def test_a_baseline_in_disguise_is_no_finalist_and_finalists_are_simplified(probe):
    field = field_of(probe, "3 * dot(u, add(v, ones))", "dot(neg(neg(u)), unit(v))", "l2_norm(u)")
    assert [to_text(tree) for tree in field.formulas[3:]] == ["dot(u, unit(v))"]


def entries_of(field, validation, test):
    noise = np.random.default_rng(0).normal(0, 0.05, (len(test), 3, 200))
    return [
        Entry(
            SETUP.candidate(tree),
            [Outcome("ok", 1, {"ndcg@5": chosen_on}, "")],
            [
                Outcome("ok", 1, {"ndcg@5": mean}, "", per_user={"ndcg@5": mean + row})
                for row in rows
            ],
        )
        for tree, chosen_on, mean, rows in zip(field.formulas, validation, test, noise, strict=True)
    ]


@pytest.mark.parametrize(
    ("validation", "test", "outcome", "opening"),
    [
        ([0.2, 0.1, 0.1, 0.3], [0.2, 0.1, 0.1, 0.3], "better", "Use dot(u, unit(v)): it beats"),
        ([0.2, 0.1, 0.1, 0.3], [0.2, 0.9, 0.1, 0.2], "no_difference", "Keep the dot product"),
        ([0.2, 0.1, 0.1, 0.3], [0.2, 0.1, 0.1, 0.1], "worse", "Keep the dot product"),
        ([0.2, 0.4, 0.1, 0.3], [0.2, 0.3, 0.1, 0.9], "better", "Use cos(u, v)"),
        ([0.4, 0.1, 0.1, 0.3], [0.2, 0.1, 0.1, 0.9], "no_difference", "Keep the dot product: once"),
    ],
)
def test_verdicts(probe, validation, test, outcome, opening):
    field = field_of(probe, "dot(u, unit(v))")
    entries = entries_of(field, validation, test)
    verdict, _ = judge(
        entries, contenders.assign(field, entries), ("ease", np.full(200, 0.5)), 200, 5
    )
    assert verdict.outcome == outcome
    assert verdict.sentences[0].startswith(opening)
    assert verdict.detectable == pytest.approx(1.96 * 0.05 * (2 / 600) ** 0.5, rel=0.6)
    assert (verdict.reference is not None) == (max(test) < 0.5)


@pytest.mark.parametrize(
    ("rival", "fitness", "servable", "reason"),
    [
        ("dot(u, unit(v))", 0.3, False, "nothing beat it on validation."),
        ("dot(u, unit(v))", 0.4001, False, "by enough to pay for a larger formula."),
        ("-l1_distance(u, v)", 0.5, True, "nothing that an index can serve beat it on"),
    ],
)
def test_a_kept_baseline_is_not_said_to_have_scored_highest_unless_it_did(
    probe, rival, fitness, servable, reason
):
    field = field_of(probe, rival)
    entries = entries_of(field, [0.4, 0.1, 0.1, fitness], [0.2] * 4)
    verdict, _ = judge(entries, contenders.assign(field, entries, servable=servable), None, 200, 5)
    assert verdict.choice.metric == "dot(u, v)"
    assert reason in verdict.sentences[0]


def test_hand_made_metrics_get_a_popularity_term_if_the_winner_has_one(probe):
    field = field_of(probe, "dot(u, v) * popularity", "dot(u, unit(v))")
    assert to_text(field.formulas[5]) == "dot(u, v) + learned(0) * popularity"
    for finalists, expected in ([0.5, 0.4], 5), ([0.4, 0.5], 0):
        validation = [0.2, 0.1, 0.1, *finalists, 0.3, 0.1, 0.1]
        assert (
            contenders.assign(field, entries_of(field, validation, validation)).hand_made
            == expected
        )


def test_the_breakdown_of_a_small_case():
    train = csr_array(np.array([[1, 0, 0, 0], [1, 1, 0, 0]], np.float32))
    test = csr_array(np.array([[0, 1, 0, 0], [0, 0, 0, 1]], np.float32))
    scores = np.array([[1.0, 1.0]]), np.array([[1.0, 0.0]])
    found = break_down(Holdout(train, test), scores, [np.array([[1], [3]]), np.array([[1], [-1]])])
    assert [
        (each.label, each.winner, each.baseline)
        for each in (*found.by_activity, *found.by_popularity, found.coverage)
    ] == [
        ("1 items", 1, 1),
        ("2 items", 1, 0),
        ("0 users", 1, 0),
        ("1 users", 1, 1),
        ("catalogue", 0.5, 0.25),
    ]


START = "dot(unit(u), v) / sqrt(l2_norm(v))"


@pytest.mark.parametrize(
    ("text", "frozen", "twin"),
    [
        *((to_text(start), False, to_text(start)) for start in FOR_LOGS.starts),
        ("3 * cos(u, v) * l2_norm(v) ** 0.5 + l2_norm(u)", False, START),
        ("0.4 * popularity + dot(v, u)", False, "dot(u, v) + learned(0) * popularity"),
        ("dot(u, v) / sqrt(l2_norm(v))", False, None),
        ("dot(u, v) / sqrt(l2_norm(v))", True, START),
        ("tanh(cos(u, v))", True, "cos(u, v)"),
        ("cos(u, v) * l2_norm(v) ** 0.45", True, None),
        ("dot(u, v) + 0.01 * l2_norm(v)", True, None),
        ("-dot(unit(u), v)", True, None),
        ("dot(u * weights, v)", True, None),
        ("l2_norm(u)", True, None),
    ],
)
def test_a_hand_made_metric_is_known_in_any_form(probe, text, frozen, twin):
    found = FOR_LOGS.twin_of(probe, parse(text), frozen=frozen)
    assert (found and to_text(found)) == twin


def test_the_mix_with_bm25_is_hand_made_at_any_weight():
    usual, probe = for_retrieval(lexical=True), make_probe(HYBRID, 8)
    assert usual.twin_of(probe, parse("lexical + 7 * cos(v, u)")) == MIX
    assert usual.twin_of(probe, parse("sqrt(lexical) + 7 * cos(v, u)")) is None


@pytest.mark.parametrize(
    ("winner", "line"),
    [
        (START, "is a hand-made metric: no formula from the search won"),
        ("cos(u, v) * sqrt(l2_norm(v))", f"it is a twin of {START}."),
        (f"{START} + l2_norm(v)", f"beats the best hand-made metric, {START}:"),
    ],
)
def test_a_start_that_leads_the_search_is_the_best_hand_made_metric(probe, winner, line):
    field = field_of(probe, winner, "dot(u, unit(v))", START, "dot(u, v)")
    scores = [0.2, 0.1, 0.1, 0.5, 0.1, 0.4][: len(field.formulas)]
    entries = entries_of(field, scores, scores)
    field = contenders.with_twins(field, entries, lambda tree: FOR_LOGS.twin_of(probe, tree))
    roles = contenders.assign(field, entries)
    verdict, _ = judge(entries, roles, None, 200, 5, twin=field.twins.get(roles.winner))
    assert line in verdict.sentences[1]
    assert (verdict.hand_made is None) == ("beats" not in line)
