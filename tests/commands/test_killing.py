"""Searches that die, or run out of disk. `SMGJAX_KILLS=20` kills each method so many times."""

import contextlib
import os
import resource
import signal
import sqlite3
import time

import numpy as np
import pytest

import smgjax
from smgjax.runs.model import read_model
from smgjax.searching.methods import METHODS
from tests.commands import small

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("SMGJAX_KILLS", "1"))


def settings_for(method):
    own = {"surrogate_size": 6} if method == "surrogate" else {}
    return small.RACE if method == "race" else small.ES | {"method": method} | own


def entries_in(folder):
    """Read-only, so that it never mends what a kill has left."""
    address = f"file:{folder}/checkpoint.sqlite?mode=ro"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True, timeout=0)) as database:
            return database.execute("SELECT count(*) FROM entries").fetchone()[0]
    except sqlite3.OperationalError:
        return -1


def written_at(path):
    return path.exists() and path.stat().st_mtime_ns


def killed(words, folder, entries, pause):
    """Whether it died, once it had begun, had that many entries and had gone on a little."""
    before = written_at(folder / "config.json")
    process = small.start(*words, f"--out={folder}")
    while process.poll() is None and (
        written_at(folder / "config.json") == before or entries_in(folder) < entries
    ):
        time.sleep(0.002)
    time.sleep(pause)
    process.kill()
    _, said = process.communicate()
    assert process.returncode in (0, -signal.SIGKILL), said
    return process.returncode != 0


def assert_resumes(log, settings, folder, unbroken):
    resumed = smgjax.search(log, out=folder, **settings)
    assert small.findings(resumed) == small.findings(smgjax.SearchResult.read(unbroken))
    assert small.history(folder) == small.history(unbroken)
    assert np.array_equal(read_model(folder).model.items, read_model(unbroken).model.items)
    assert {each.name for each in folder.iterdir()} == {each.name for each in unbroken.iterdir()}


@pytest.mark.parametrize("method", METHODS)
def test_a_search_killed_at_random_moments_resumes_to_the_unbroken_one(log, tmp_path, method):
    settings, rng = settings_for(method), np.random.default_rng(list(method.encode()))
    smgjax.search(log, out=(unbroken := tmp_path / "unbroken"), **settings)
    words, left = ("search", f"--data={log}", *small.flags(settings)), KILLS
    for attempt in range(KILLS + 3):
        folder = tmp_path / str(attempt)
        for entries in np.sort(rng.integers(entries_in(unbroken), size=left)):
            if not killed(words, folder, entries, rng.uniform(0, 0.02)):
                break
            left -= 1
        assert_resumes(log, settings, folder, unbroken)
        if not left:
            break
    assert not left


def test_a_full_disk_gets_a_message_and_the_search_resumes(log, tmp_path, race_run):
    most = (race_run[0] / "checkpoint.sqlite").stat().st_size // 2
    words = "search", f"--data={log}", f"--out={tmp_path}", *small.flags(small.RACE)
    process = small.start(*words)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (most, most))
    _, said = process.communicate()
    assert process.returncode == 2 and "Traceback" not in said
    assert "Cannot write" in said and entries_in(tmp_path) > 0
    assert_resumes(log, small.RACE, tmp_path, race_run[0])
