import dataclasses

import numpy as np
import pytest
from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout
from smgjax.metrics import language
from smgjax.metrics import operators as op
from smgjax.metrics.equivalence import make_probe
from smgjax.metrics.handmade import FOR_LOGS, MIX, for_retrieval
from smgjax.metrics.language import HYBRID
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.training.jobs import Candidate, Trial
from smgjax.verdict import contenders
from smgjax.verdict.breakdown import break_down
from smgjax.verdict.intervals import estimate
from smgjax.verdict.judgement import judge


def candidate(metric):
    return Candidate(metric, "bpr", 0.02, 1e-3)


@pytest.fixture(scope="module")
def probe():
    return make_probe(language.WIDE, 16)


def field_of(probe, *texts):
    return contenders.assemble(probe, [candidate(parse(each)) for each in texts], 2)


def test_earlier_finalists_stay_and_count_only_while_they_are_among_the_best(probe):
    a, b, c, d = (candidate(parse(f"dot(u, v) * l2_norm(v) ** {x}")) for x in (1, 2, 3, 4))
    field = contenders.assemble(probe, [c, a, d, b], 2, earlier=[a, b])
    assert field.finalists == {3: a, 4: b, 5: c}


def test_a_baseline_in_disguise_is_no_finalist_and_finalists_are_simplified(probe):
    field = field_of(probe, "3 * dot(u, add(v, ones))", "dot(neg(neg(u)), unit(v))", "l2_norm(u)")
    assert [to_text(tree) for tree in field.formulas[3:]] == ["dot(u, unit(v))"]


def trials_of(field, validation):
    return [
        Trial(candidate(tree), "ok", fitness, 1, {"ndcg@5": fitness})
        for tree, fitness in zip(field.formulas, validation, strict=True)
    ]


def ease_with(ndcg):
    return Trial(Candidate(op.named("ease")), "ok", per_user={"ndcg@5": np.full(200, ndcg)})


def judged(field, validation, test, roles=None, ease=0.0, **others):
    trials = trials_of(field, validation)
    noise = np.random.default_rng(0).normal(0, 0.05, (len(test), 3, 200))
    tested = {
        place: [dataclasses.replace(trial, per_user={"ndcg@5": mean + row}) for row in noise[place]]
        for place, (trial, mean) in enumerate(zip(trials, test, strict=True))
    }
    roles, warm = roles or contenders.assign(field, trials), np.ones(200, bool)
    return judge(trials, tested, roles, reference=ease_with(ease), warm=warm, k=5, **others)[0]


@pytest.mark.parametrize("unfinished", [[], [0], [3]])
def test_only_a_lead_over_a_half_tuned_baseline_comes_with_a_caution(probe, unfinished):
    scores = [0.2, 0.1, 0.1, 0.3]
    verdict = judged(field_of(probe, "dot(u, unit(v))"), scores, scores, unfinished=unfinished)
    assert verdict.outcome == "better"
    assert ("settings still to try" in verdict.sentences[-1]) == (unfinished == [0])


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
    verdict = judged(field, validation, test, ease=0.5)
    assert verdict.outcome == outcome
    assert verdict.sentences[0].startswith(opening)
    noise = np.random.default_rng(0).normal(0, 0.05, (4, 3, 200))
    gaps = noise[1 + np.argmax(validation[1:])] - noise[0]
    luck = 1.96 * gaps.mean(axis=1).std(ddof=1)
    assert verdict.detectable == pytest.approx(np.hypot(estimate(gaps).margin, luck), rel=1e-4)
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
    validation = [0.4, 0.1, 0.1, fitness]
    roles = contenders.assign(field, trials_of(field, validation), servable=servable)
    verdict = judged(field, validation, [0.2] * 4, roles)
    assert verdict.choice.metric == "dot(u, v)"
    assert reason in verdict.sentences[0]


def test_hand_made_metrics_get_a_popularity_term_if_the_winner_has_one(probe):
    field = field_of(probe, "dot(u, v) * popularity", "dot(u, unit(v))")
    assert to_text(field.formulas[5]) == "dot(u, v) + learned(0) * popularity"
    for finalists, expected in ([0.5, 0.4], 5), ([0.4, 0.5], 0):
        validation = [0.2, 0.1, 0.1, *finalists, 0.3, 0.1, 0.1]
        assert contenders.assign(field, trials_of(field, validation)).hand_made == expected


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
    trials = trials_of(field, scores)
    field = contenders.with_twins(field, trials, lambda tree: FOR_LOGS.twin_of(probe, tree))
    roles = contenders.assign(field, trials)
    verdict = judged(field, scores, scores, roles, twin=field.twins.get(roles.winner))
    assert line in verdict.sentences[1]
    assert (verdict.hand_made is None) == ("beats" not in line)
