import json
import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import smgjax
from smgjax.cli.main import run as command_line
from smgjax.progress import Progress
from smgjax.reporting import charts, page
from tests.commands import small
from tests.reporting.runs import SETTINGS, change, source, text_of


def test_the_command_writes_the_page_that_the_search_left(judged, tmp_path, capsys):
    out = tmp_path / "report.html"
    assert command_line(["report", str(judged[0]), f"--out={out}", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"out": str(out), "finished": True}
    assert source(tmp_path) == source(judged[0])


def test_the_command_on_the_page_reproduces_the_search(judged, tmp_path, capsys):
    command = text_of(judged[0], 'id="command"')
    split = subprocess.run(["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True)
    _, *words = split.stdout.decode().splitlines()
    assert command_line([*words, f"--out={tmp_path}", "--json"]) == 0
    again = smgjax.SearchResult.from_dict(json.loads(capsys.readouterr().out))
    assert small.findings(again) == small.findings(judged[1])
    configs = [json.loads((each / "config.json").read_text()) for each in (judged[0], tmp_path)]
    assert configs[0]["settings"] == configs[1]["settings"]


@pytest.mark.parametrize(
    ("plan", "named"),
    [
        ({"generations": 12}, True),
        ({"generations": 37}, False),
        ({"generations": 12, "open_ended": True}, False),
    ],
)
def test_generations_are_named_unless_the_budget_chose_them(run, plan, named):
    budgeted = {"settings__time_budget": 90.0, "settings__generations": 12}  # The default.
    change(run / "config.json", **budgeted, plan=plan)
    smgjax.report(run)
    words = shlex.split(text_of(run, 'id="command"'))
    assert "--time_budget=90" in words
    assert ("--generations=12" in words) == named


def test_a_frame_and_own_code_are_named_as_far_as_they_can_be(run):
    own = {"settings__operators": ["lorentz#0a"], "settings__loss": "hardest#1b"}
    change(run / "config.json", source="frame", **own)
    smgjax.report(run)
    call = text_of(run, 'id="command"')
    assert call.startswith("smgjax.search(frame, method='race'")
    assert "operators=['FILE.py:NAME']" in call
    assert "operator lorentz, loss hardest" in text_of(run, 'id="reproduce"')


@pytest.mark.parametrize("method", ["es", "surrogate"])
def test_the_papers_methods_with_no_verdict(log, tmp_path, brief_surrogate, method):
    result = smgjax.search(log, out=tmp_path, **small.ES | {"method": method, "generations": 1})
    assert "No verdict" in text_of(tmp_path, 'id="verdict"')
    assert "--noverdict" in shlex.split(text_of(tmp_path, 'id="command"'))
    for each in result.finalists:
        assert f"{each.test['ndcg@5']:.4f}" in text_of(tmp_path, 'id="finalists"')
    assert ("prediction" in text_of(tmp_path, 'id="progress"')) == (method == "surrogate")
    assert "<math" in result._repr_html_()


@pytest.mark.parametrize("outcome", ["no_difference", "worse"])
def test_a_winner_that_is_not_better_is_not_recommended(run, outcome):
    change(run / "result.json", verdict__outcome=outcome)
    change(run / "config.json", settings__against=None)
    smgjax.report(run)
    assert "<h1>Keep the dot product</h1>" in source(run)
    assert "not recommended" in text_of(run, 'id="formula"')


def test_a_baseline_that_won_has_no_gain_to_show(run, judged):
    result = judged[1].to_dict()
    name = result["verdict"]["baseline"]
    baseline = next(each for each in result["contenders"] if each["metric"] == name)
    tie = {"metric": name, "outcome": "no_difference", "gain": 0, "interval": [0, 0]}
    change(
        run / "result.json", winner=baseline, verdict=result["verdict"] | tie | {"breakdown": None}
    )
    smgjax.report(run)
    assert "Gain" not in text_of(run, 'class="tiles"')
    assert "the baseline itself won" in text_of(run, 'id="no-breakdown"')


def test_the_result_of_a_shorter_search_is_not_passed_off_as_this_ones(run):
    change(run / "config.json", plan__generations=9)
    assert not smgjax.report(run).finished
    assert "generation 2 of 9" in text_of(run, 'id="verdict"')
    assert "continues one that ended at generation 2" in text_of(run, 'id="verdict"')


def test_a_search_in_which_all_failed(log, tmp_path):
    with pytest.raises(smgjax.SmgjaxError, match="Every candidate failed"):
        smgjax.search(log, out=tmp_path, **small.ES | {"rate": 1e30, "l2": 1e30})
    smgjax.report(tmp_path)
    assert "Every candidate of the first generation failed" in text_of(tmp_path, 'id="verdict"')


def test_an_interrupted_search_leaves_a_report(log, tmp_path, monkeypatch):
    def interrupt(progress, title, steps):
        raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "reach", interrupt)
    with pytest.raises(KeyboardInterrupt):
        smgjax.search(log, out=tmp_path, **SETTINGS)
    assert "finished generation 0 of 2" in text_of(tmp_path, 'id="verdict"')


def test_a_report_that_cannot_be_written_loses_nothing(log, tmp_path):
    (tmp_path / "report.html").write_text("<p>My own page")
    with pytest.warns(UserWarning, match="No report was written.*left as it is"):
        result = smgjax.search(log, out=tmp_path, **small.ES)
    assert smgjax.SearchResult.read(tmp_path / "result.json") == result
    assert source(tmp_path) == "<p>My own page"


def test_only_so_many_candidates_are_listed(run, monkeypatch):
    monkeypatch.setattr(page, "MOST_ROWS", 3)
    smgjax.report(run)
    fitness = sorted((row["fitness"] or 0 for row in small.history(run)), reverse=True)
    assert [row[1] for row in json.loads(text_of(run, 'id="rows"'))["rows"]] == fitness[:3]
    assert f"the best 3 of the {len(fitness)}" in text_of(run, 'id="candidates"')


@pytest.mark.parametrize("name", ["config.json", "result.json", "candidates.jsonl"])
def test_a_damaged_file_is_named_and_the_old_report_stays(run, name):
    before = source(run)
    (run / name).write_text('{"format": 1}')
    with pytest.raises(smgjax.SmgjaxError, match=f"{name} is damaged"):
        smgjax.report(run)
    assert source(run) == before


def test_other_folders_get_a_message(run, tmp_path):
    with pytest.raises(smgjax.SmgjaxError, match="Cannot write"):
        smgjax.report(run, out=tmp_path / "nowhere" / "report.html")
    with pytest.raises(smgjax.SmgjaxError, match="not a run folder"):
        smgjax.report(tmp_path)
    for command in ("evaluate", "fit"):
        change(run / "config.json", command=command, plan=None)
        with pytest.raises(smgjax.SmgjaxError, match=f"`smgjax {command}`, and a report describes"):
            smgjax.report(run)


@given(st.lists(st.floats(-1, 1) | st.floats(0, 1e6), min_size=1, max_size=3), st.integers(4, 8))
def test_an_axis_holds_its_values_and_its_labels_tell_the_truth(values, steps):
    axis = charts.axis_over(values, steps)
    assert all(0 <= axis.at(value) <= 100 for value in values)
    assert 2 <= len(axis.ticks) <= steps + 1
    for place, label in axis.ticks:
        assert axis.at(float(label.replace("−", "-").replace(",", ""))) == pytest.approx(
            place, abs=0.011
        )
