"""The report of a blend search."""

import dataclasses
import json
import re
import shlex
import shutil

import pytest

import smgjax
from smgjax.cli.main import run as command_line
from smgjax.metrics.blends import terms_of
from smgjax.runs.tables import shown_tree
from tests.commands import small
from tests.reporting.runs import change, source, text_of, write_candidates

BLEND = {"k": 5, "generations": 1, "population": 6, "progress": False}
OWN = """
import smgjax

SIGNAL = smgjax.Signal(
    "together",
    lambda data, power: {"counts": (data.train.T @ data.train).toarray() ** power},
    lambda arrays, histories: histories @ arrays["counts"],
    settings={"power": 0.5},
)
"""
LONG = (
    "softplus(z(wals(cos(u, v), alpha=100, factors=32, l2=30)))"
    " + 0.43 * z(wals(l2_distance(u, v), alpha=100, factors=32, half_life=86400, l2=30))"
    " + 0.14 * z(lightgcn(dot(u, v), dimensions=16, epochs=20, l2=0.001, loss=bpr, rate=0.05))"
    " + 0.09 * asinh(z(neighbours(a=0.6, b=0.2, c=0.6, recent=5)))"
    " + 0.05 * z(together(power=0.25))"
    " - 0.017 * square(z(ease(l2=20)))"
)
SINGLE = "neighbours(a=0.6)"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    (path := tmp_path_factory.mktemp("own") / "own.py").write_text(OWN)
    return f"{path}:SIGNAL"


@pytest.fixture(scope="module")
def blended(log, own, tmp_path_factory):
    out = tmp_path_factory.mktemp("blended")
    return out, smgjax.search(log, out=out, signals=f"graph,neighbours,{own}", **BLEND)


@pytest.fixture
def run(blended, tmp_path):
    return shutil.copytree(blended[0], tmp_path / "run")


@pytest.fixture
def won(run, blended):
    """The run, as if six terms had beaten both the dot product and another signal."""
    found = blended[1].to_dict()
    rows = [*found["contenders"], *found["references"]]
    dot = next(each for each in rows if each["metric"] == found["verdict"]["baseline"])
    gain = {"outcome": "better", "metric": LONG, "baseline": dot["metric"], "detectable": 0.01}
    gain |= {"gain": 0.05, "interval": [0.04, 0.06]}
    single = gain | {"baseline": SINGLE, "gain": 0.02, "interval": [0.01, 0.03]}
    winner = dot | {"metric": LONG, "comparison": gain, "trainings": 1}
    terms = [
        {"term": str(term), "weight": weight, "adds": 0.001 * place}
        for place, (weight, term) in enumerate(terms_of(shown_tree(LONG)))
    ]
    said = {"single": single, "choice": winner, "sentences": [f"Use {LONG}: it beats it."]}
    change(
        run / "result.json",
        winner=winner,
        contenders=[winner, dot | {"metric": SINGLE}, dot],
        verdict=found["verdict"] | gain | said,
        blend__terms=terms,
    )
    smgjax.report(run)
    return run


def words_of(run, name, own="FILE.py:NAME"):
    return [x.replace("FILE.py:NAME", own) for x in shlex.split(text_of(run, f'id="{name}"'))[1:]]


def test_the_commands_reproduce_the_search_and_the_winners_score(blended, own, tmp_path, capsys):
    run, result = blended
    assert command_line([*words_of(run, "command", own), f"--out={tmp_path}", "--json"]) == 0
    assert (
        smgjax.SearchResult.from_dict(json.loads(capsys.readouterr().out)).winner == result.winner
    )
    first, again = (json.loads((each / "config.json").read_text()) for each in (run, tmp_path))
    assert (first["settings"], first["plan"]) == (again["settings"], again["plan"])
    assert command_line([*words_of(run, "evaluating", own), "--json"]) == 0
    (scored,) = json.loads(capsys.readouterr().out)["results"]
    assert scored["test"] == pytest.approx(result.winner.test)
    assert "signal together" in text_of(run, 'id="reproduce"')


@pytest.mark.parametrize(
    ("changes", "flags"),
    [
        ({}, []),
        ({"plan__named_encoder": True}, ["--encoder=mf"]),
        ({"settings__dimensions": 8}, ["--dimensions=8"]),
        ({"data__synthetic": True}, ["--dimensions=64"]),
        ({"settings__time_budget": 60.0}, ["--time_budget=60"]),
        ({"settings__operators": ["together#0a"]}, ["--operators=FILE.py:NAME"]),
    ],
)
def test_the_command_names_only_what_the_search_was_given(run, changes, flags):
    plain = {"signals": [], "operators": [], "population": None, "generations": None}
    change(run / "config.json", **{f"settings__{name}": x for name, x in plain.items()} | changes)
    smgjax.report(run)
    usual = {"--method=blend", "--k=5", "--seed=0"}
    assert set(words_of(run, "command")[2:]) == usual | set(flags)


def test_a_frames_call_lists_its_signals(run):
    change(run / "config.json", source="frame")
    smgjax.report(run)
    call = text_of(run, 'id="command"')
    assert "signals=['graph', 'neighbours', 'FILE.py:NAME']" in call
    assert "operators" not in call


def test_every_signal_has_a_row_and_nothing_speaks_of_training(blended):
    run, result = blended
    table = text_of(run, 'id="baselines"')
    for each in result.references:
        assert each.metric in table
        assert each.test is None or f"{each.test['ndcg@5']:.4f}" in table
    assert all(name in table for name in ("graph", "neighbours", "together", "wals"))
    shown = text_of(run, 'id="rows"'), re.search("<header>.*</main>", source(run), re.S)[0]
    assert not {"loss", "rate", "l2", "epochs"} & set(json.loads(shown[0])["columns"])
    assert not re.findall(r"trained|To train|\bseeds?\b(?!=| 0)|tuner|encoder|Epochs", shown[1])


def test_six_terms_are_readable_on_a_phone(show, won):
    page = show(won, width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.inner_text("h1") == "Use this formula"
    assert "Use this blend: it beats it." in page.inner_text("#verdict")
    assert [" ".join(each.split()) for each in page.locator(".over").all_inner_texts()] == [
        "Gain in test NDCG@5 over the tuned dot product +0.0500 95% interval +0.0400 to +0.0600",
        "Gain in test NDCG@5 over the best single signal +0.0200 95% interval +0.0100 to +0.0300",
    ]
    assert page.locator("#formula math").count() == page.locator("#terms tbody tr").count() == 6
    assert "=" not in page.text_content("#formula .typeset")
    overflow = "all => all.map(e => e.scrollWidth - e.clientWidth)"
    assert not any(page.eval_on_selector_all("#verdict .scrolls, #terms th, #formula p", overflow))
    formula, row = (page.locator(f"#front tbody {x}").last.bounding_box() for x in ("td", "tr"))
    assert formula["width"] == row["width"]
    page.click("#formula code")
    assert page.evaluate("getSelection().toString()").strip() == LONG
    assert SINGLE in page.inner_text("#baselines tr:has(.tag.signal)")
    assert "users a second" in page.inner_text("#costs")
    headers = page.locator("#candidates th").all_text_contents()
    assert headers == ["Fitness", "Formula", "Status", "Step", "Nodes"]
    page.fill("input", "together")
    assert "together" in page.locator("td.metric").first.inner_text()


def test_a_winner_that_is_not_better_leaves_the_baseline_to_copy(won, blended):
    baseline = json.loads((won / "result.json").read_text())["contenders"][-1]
    change(won / "result.json", verdict__outcome="no_difference", verdict__choice=baseline)
    smgjax.report(won)
    assert "<h1>Keep the dot product</h1>" in source(won)
    assert text_of(won, 'id="choice"') == blended[1].verdict.baseline


def test_with_no_time_for_a_baseline_there_is_no_gain(won):
    winner = json.loads((won / "result.json").read_text())["winner"] | {"comparison": None}
    alone = {"winner": winner, "contenders": [winner], "references": []}
    unmeasured = {"baseline": "dot(u, v)", "interval": [-1, 1], "single": None, "breakdown": None}
    change(won / "result.json", **alone, **{f"verdict__{n}": x for n, x in unmeasured.items()})
    smgjax.report(won)
    assert "<h1>Use this for now</h1>" in source(won)
    assert "Gain" not in text_of(won, 'class="tiles"')


def test_with_no_verdict_the_signals_are_still_compared(won):
    change(won / "result.json", verdict=None)
    smgjax.report(won)
    assert "No verdict" in text_of(won, 'id="verdict"')
    assert "+0.0400 to +0.0600" in text_of(won, 'id="baselines"')
    assert "nothing was tuned" not in smgjax.SearchResult.read(won)._repr_html_()


def test_an_unfinished_search_shows_its_best_so_far(run, blended):
    (run / "result.json").unlink()
    assert not smgjax.report(run).finished
    said = text_of(run, 'id="verdict"')
    assert blended[1].progress.timeline[-1].metric in said
    assert f"tried {len(small.history(run)):,} " in said
    assert words_of(run, "resuming") == [*words_of(run, "command"), f"--out={run}"]
    for name in ("progress.json", "candidates.jsonl"):
        (run / name).unlink()
    smgjax.report(run)
    assert "not scored its first signal" in text_of(run, 'id="verdict"')


def test_a_notebook_has_the_settings_the_terms_and_the_costs(show, won):
    page = show(won)
    page.set_content(smgjax.SearchResult.read(won)._repr_html_())
    assert page.locator("math").count() == 6
    assert page.locator("code").first.text_content() == LONG
    assert all(x in page.inner_text("body") for x in ("adds on validation", "lists a second"))


def test_a_users_text_stays_text(show, won):
    text = "</script><script>document.title = 1</script> + <img src=x>"
    result = smgjax.SearchResult.read(won)
    winner = dataclasses.replace(result.winner, metric=text)
    terms = tuple(dataclasses.replace(each, term=text) for each in result.blend.terms)
    result = dataclasses.replace(
        result,
        winner=winner,
        references=(winner,),
        blend=dataclasses.replace(result.blend, terms=terms),
    )
    change(won / "result.json", **result.to_dict())
    write_candidates(won, [small.history(won)[0] | {"metric": text}])
    smgjax.report(won)
    page = show(won)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    for place in ("#formula .typeset", "#formula code", "#terms code", "td.metric"):
        assert page.locator(place).first.text_content() == text
    page.set_content(result._repr_html_())
    assert page.locator("img, script").count() == 0
