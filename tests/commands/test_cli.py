import json
import re
import subprocess
import sys

import pytest

from smgjax.cli.commands import COMMANDS
from smgjax.cli.flags import fields_of
from smgjax.cli.main import run
from tests.commands import small


def test_help_shows_only_the_commands_own_flags(capsys):
    assert run(["data", "--help"]) == 0
    shown = capsys.readouterr().out
    assert "--user_column" in shown
    assert not any(word in shown for word in ("--population", "--encoder", "--logtostderr"))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_screen_and_helpfull_has_every_flag(command, capsys):
    flags = [each.name for group in COMMANDS[command].groups.values() for each in fields_of(group)]
    run([command, "--help"])
    short = capsys.readouterr().out
    run([command, "--helpfull"])
    assert re.findall(r"^  --(\w+)", capsys.readouterr().out, re.M) == flags
    assert len(short.splitlines()) <= 24
    hidden = len(flags) - len(re.findall("^  --", short, re.M))
    assert (f"--helpfull lists {hidden} more" in short) == (hidden > 0)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_imports_nothing_heavy(command):
    program = (
        "import sys; from smgjax.cli.main import run; run(sys.argv[1:]);"
        "sys.exit(bool({'jax', 'numpy', 'duckdb'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", program, command, "-h"], capture_output=True)
    assert done.returncode == 0
    assert done.stdout.startswith(f"usage: smgjax {command}".encode())


def test_json_is_one_object_with_the_promised_keys(log, race_run, capsys):
    def printed(*words):
        assert run([*words, f"--data={log}", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert {"users": 60, "pairs": 600}.items() <= printed("data").items()
    found = printed("search", f"--out={race_run[0]}", *small.flags(small.RACE))
    assert {"metric", "validation", "test"} <= set(found["winner"])
    assert {"outcome", "baseline", "gain", "interval"} <= set(found["verdict"])
    assert set(found["seconds"]) == {"search", "total"}
    assert json.loads((race_run[0] / "result.json").read_text()) == found | {"format": 1}
    metrics = "--metric=dot(u, v)", "--metric", "cos(u, v)"
    results = printed("evaluate", *metrics, *small.flags(small.TRAINING))["results"]
    assert [each["metric"] for each in results] == ["dot(u, v)", "cos(u, v)"]


def test_text_output_ends_in_the_verdict(log, race_run, capsys):
    assert run(["search", f"--data={log}", f"--out={race_run[0]}", *small.flags(small.RACE)]) == 0
    assert capsys.readouterr().out.rstrip().endswith("\n".join(race_run[1].verdict.sentences))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["serach"], "Unknown command 'serach'"),
        (["search", "--populaton=3"], "Did you mean --population?"),
        (["search", "--population=many"], "population"),
        (["search", "--population"], "population"),
        (["search", "--population=0"], "--population must be at least 1"),
        (["search", "--time-budget=-1"], "--time_budget must be above 0"),
        (["search", "--method=magic"], "one of blend, race, es"),
        (["search", "--encoder=gcn"], "Choose from: mf, lightgcn"),
        (["search", "--data=missing.csv"], "missing.csv"),
        (["search", "--start_from=nowhere"], "not a run folder"),
        (["search", "--out="], "--out must be a path"),
        (["search", "--surrogate_size=0"], "--surrogate_size must be at least 1"),
        (["search", "--surrogate_refit=-1"], "--surrogate_refit must be at least 0"),
        (["search", "--dimensions=4096", "--batch_size=16000000"], "GB of memory"),
        (["search", "lastfm"], "Unexpected argument 'lastfm'"),
        (["evaluate", "--metric=dot(u, w)"], "Unknown operator w"),
        (["evaluate", "--baseline=magic"], "Unknown baseline"),
        (["evaluate", "--loss=none.py:LOSS"], "no file none.py"),
        (["evaluate", "--rate=nan"], "finite"),
        (["data", "--encoder=mf"], "Unknown flag --encoder"),
        (["data", "--k_core=2", "--k-core", "3"], "--k_core takes one value"),
        (["data", "--repeats", "--norepeats"], "--repeats takes one value"),
        (["fit", "--metric=dot(u, v)", "--metric=cos(u, v)"], "--metric takes one value"),
        (["data", "--data=a.csv", "b.csv"], "a glob in quotes"),
    ],
)
def test_a_mistake_gets_a_short_message(words, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(words) == 2
    shown = capsys.readouterr()
    assert cause in shown.err
    assert shown.out == ""
    assert len(shown.err) < 500
    assert list(tmp_path.iterdir()) == []
