"""The page in a real Chromium."""

import dataclasses
import itertools

import pytest

import smgjax
from smgjax.metrics.parsing import parse
from tests.commands import small
from tests.reporting.runs import NAME, change, write_candidates

LONG = " + ".join(["learned(2) * cos(unit(u), project(v, weights)) / l2_norm(v) ** 0.5"] * 5)


def texts(page, selector):
    return [" ".join(each.split()) for each in page.locator(selector).all_text_contents()]


def boxes(page, selector):
    return page.eval_on_selector_all(selector, "all => all.map(e => e.getBoundingClientRect())")


def middle(box):
    return box["x"] + box["width"] / 2


def test_the_verdict_comes_first_and_every_part_follows(show, judged):
    page, result = show(judged[0]), judged[1]
    assert result.verdict.outcome == "better"
    assert page.eval_on_selector_all("section", "all => all.map(e => e.id)") == [
        *("verdict", "baselines", "progress", "size", "front", "activity", "popularity"),
        *("coverage", "candidates", "reproduce"),
    ]
    assert texts(page, "h1") == ["Use this formula"]
    assert set(result.verdict.sentences) <= set(texts(page, "#verdict p"))
    assert texts(page, ".tiles .main") == [f"{result.verdict.gain:+.4f}"]
    breakdown = result.verdict.breakdown
    assert texts(page, "#activity tbody th") == [each.label for each in breakdown.by_activity]
    assert texts(page, "#popularity dd .winner") == [
        f"{each.winner:.1%}" for each in breakdown.by_popularity
    ]
    assert texts(page, "#coverage dd .baseline") == [f"{breakdown.coverage.baseline:.1%}"]
    assert len(boxes(page, "#size .leader")) == len(result.progress.front)
    rises = {each.fitness for each in result.progress.timeline}
    assert len(boxes(page, "#progress .leader")) == len(rises)


def test_an_interval_is_drawn_where_its_axis_says(show, judged):
    page, verdict = show(judged[0]), judged[1].verdict
    ticks = [float(each.replace("−", "-")) for each in texts(page, "#baselines .scale text")]
    places = list(map(middle, boxes(page, "#baselines .scale text")))
    scale = (ticks[-1] - ticks[0]) / (places[-1] - places[0])
    line = boxes(page, "#baselines tr:has(.tag.winner) .interval")[0]
    drawn = [ticks[0] + scale * (line[end] - places[0]) for end in ("left", "right")]
    assert drawn == pytest.approx(verdict.interval, abs=3 * scale)


def test_a_long_formula_is_typeset_and_drawn_within_a_phones_width(show, run):
    change(run / "result.json", winner__learned=LONG)
    smgjax.report(run)
    page = show(run, width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    over, under = boxes(page, "#formula mfrac:not(mfrac mfrac) > *")[:2]
    assert over["bottom"] <= under["top"]
    nodes = boxes(page, "#formula .tree rect")
    assert len(nodes) == parse(LONG).size == len(boxes(page, "#formula .tree path")) + 1
    for a, b in itertools.combinations(nodes, 2):
        assert a["y"] != b["y"] or a["right"] < b["left"] or b["right"] < a["left"]
    for node, label in zip(nodes, boxes(page, "#formula .tree text"), strict=True):
        assert node["left"] < label["left"] < label["right"] < node["right"]


def test_twenty_thousand_candidates_are_searched_sorted_and_paged(show, run):
    first = small.history(run)[0] | {"learned": None}
    rows = [
        first
        | {"metric": f"{n} * {'cos' if n % 4 else 'dot'}(u, v)", "generation": n % 97}
        | {"status": "ok" if n % 10 else "rejected", "fitness": n / 20_000 if n % 10 else None}
        for n in range(1, 20_001)
    ]
    write_candidates(run, rows)
    smgjax.report(run)
    page = show(run)

    def seen():
        return texts(page, "output")[0], texts(page, "td.metric")[:1]

    assert page.locator("*").count() < 3000
    assert seen() == ("1–15 of 20,000", ["19999 * cos(u, v)"])
    page.fill("input", "DOT")
    assert seen() == ("1–15 of 5,000", ["19996 * dot(u, v)"])
    page.click("#next")
    assert seen()[0] == "16–30 of 5,000"
    page.fill("input", "-cos -rejected")
    assert seen()[0] == "1–15 of 4,000"
    page.fill("input", "")
    page.click("[data-column=fitness] button")
    assert seen()[1] == ["1 * cos(u, v)"]
    page.select_option("select", "ok")
    assert seen()[0] == "1–15 of 18,000"
    page.fill("input", "nothing (like] this")
    assert seen() == ("No candidate matches", [])


def test_a_users_text_stays_text(show, run, judged):
    text = "</script></title><script>document.title = 1</script><!-- <img src=x>"
    fields = dict.fromkeys(("metric", "learned", "loss", "note"), text)
    write_candidates(run, [small.history(run)[0] | fields])
    change(run / "result.json", winner__learned=text, notices=[text])
    smgjax.report(run)
    page = show(run)
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    assert page.title().startswith(NAME)
    assert texts(page, "#data")[0].startswith(NAME)
    for place in ("#formula .typeset", "#notices li", "td.loss", "td.metric small"):
        assert texts(page, place) == [text]
    named = dataclasses.replace(judged[1], data=text)
    page.set_content(named._repr_html_())
    assert page.locator("img, script").count() == 0
    assert text in page.inner_text("body")


def test_an_unfinished_run_shows_its_best_so_far(show, run, judged):
    (run / "result.json").unlink()
    assert not smgjax.report(run).finished
    page, best = show(run), judged[1].progress.timeline[-1]
    assert texts(page, "h1") == ["No verdict yet"]
    assert texts(page, "#formula code") == [best.metric]
    assert texts(page, "#resuming")[0].endswith(f"--out={run}")
    assert page.locator("#baselines").count() == 0
    for name in ("progress.json", "candidates.jsonl"):
        (run / name).unlink()
    smgjax.report(run)
    assert "not finished its first generation" in show(run).inner_text("#verdict")
