"""Real processes on loopback."""

import json
import socket
import subprocess
import sys
import time

import pytest

from smgjax.errors import SmgjaxError
from smgjax.training import hosts
from smgjax.training.config import ComputeConfig
from tests.training import world

PATIENCE = 300
"""Seconds after which a process counts as hung."""
SEARCH = [
    *("-c", "from smgjax.cli.main import main; main()", "search", "--method=es", "--json"),
    *("--population=6", "--generations=12", "--dimensions=8", "--recipe=fast"),
    *("--proxy_epochs=3", "--epochs=5", "--finalists=1", "--noverdict"),
]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def start():
    """Starts Python with some arguments, and leaves no process behind."""
    started = []

    def run(*words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, *words], cwd=world.ROOT, **pipes))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


def answer(process):
    out, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, errors
    return json.loads(out)


def test_one_process_needs_no_others():
    hosts.join(ComputeConfig())
    value = {"a": (1, 2)}
    assert hosts.is_leader() and hosts.from_leader(value) is value
    assert hosts.across_processes(print) is print


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"coordinator": "127.0.0.1:1"}, "Add --processes and --process"),
        ({"processes": 2, "process": 0}, "Add --coordinator"),
        ({"coordinator": "127.0.0.1", "processes": 2, "process": 0}, "HOST:PORT"),
        ({"coordinator": "127.0.0.1:70000", "processes": 2, "process": 0}, "HOST:PORT"),
        ({"coordinator": "127.0.0.1:1", "processes": 2, "process": 2}, "below --processes=2"),
    ],
)
def test_incomplete_flags_are_refused(flags, message):
    with pytest.raises(SmgjaxError, match=message):
        hosts.join(ComputeConfig(**flags))


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(SmgjaxError, match="cannot listen"):
            hosts.join(ComputeConfig(coordinator=address, processes=2, process=0))


@pytest.mark.parametrize(
    ("jobs", "holdings", "shares"),
    [
        (5, [[], []], [[0, 2, 4], [1, 3]]),
        (1, [[], [], []], [[0], [], []]),
        (0, [[], []], [[], []]),
        (4, [[3], [0, 1]], [[3, 2], [0, 1]]),
        (4, [[], [0, 1, 2, 3]], [[2, 3], [0, 1]]),
        (2, [[0, 1], [0, 1]], [[0], [1]]),
    ],
)
def test_jobs_are_shared_evenly_and_follow_their_states(jobs, holdings, shares):
    assert hosts.share_out(jobs, holdings) == shares


CONVERSATION = """
import dataclasses, json, sys
from smgjax.errors import SmgjaxError
from smgjax.training import hosts
from smgjax.training.config import ComputeConfig
from smgjax.training.jobs import fit_all
from smgjax.training.population import make_fit
from tests.training import world

me = int(sys.argv[2])
hosts.join(ComputeConfig(coordinator=sys.argv[1], processes=2, process=me))
assert hosts.is_leader() == (me == 0)
assert hosts.from_leader(me) == 0
assert hosts.from_leader({"text": "é" * 10**7, "from": me}) == {"text": "é" * 10**7, "from": 0}

alone = make_fit(world.setup_for(ComputeConfig()), world.HOLDOUT, 5)
shared, keep = hosts.across_processes(alone), frozenset({"per_user", "model", "state"})
jobs = [dataclasses.replace(job, keep=keep) for job in world.population()]
outcomes = fit_all(shared, jobs)
world.assert_agree(outcomes, fit_all(alone, jobs), tolerance=0)
assert all(each.per_user["ndcg@5"].mean() == each.fitness for each in outcomes)
later = fit_all(shared, [dataclasses.replace(jobs[i], start=outcomes[i]) for i in (1, 0)])
facts = [[each.state is not None for each in group] for group in (outcomes, later)]
assert len(fit_all(shared, jobs[:1])) == 1 and fit_all(shared, []) == []

try:
    fit_all(shared, jobs[me:])
except SmgjaxError as error:
    facts.append(str(error))
try:
    if me == 0:
        hosts.from_leader(None)
except SmgjaxError as error:
    facts.append(str(error))
print(json.dumps(facts))
"""


@pytest.mark.slow
def test_two_processes_share_jobs_and_notice_a_disagreement_or_a_departure(start):
    address = free_address()
    processes = [start("-c", CONVERSATION, address, str(number)) for number in range(2)]
    leader, follower = map(answer, processes)
    assert leader[:2] == [[True, False, True, False, True], [False, True]]
    assert follower[:2] == [[False, True, False, True, False], [True, False]]
    assert "different candidates" in leader[2] and follower[2:] == leader[2:3]
    assert "Another process has stopped" in leader[3]


@pytest.mark.slow
def test_a_search_on_two_processes_is_killed_and_resumes_on_three(start, tmp_path):
    def together(count):
        place = f"--coordinator={free_address()}", f"--processes={count}"
        return [
            start(*SEARCH, *place, f"--process={number}", f"--out={tmp_path / str(number)}")
            for number in range(count)
        ]

    def history(name):
        lines = (tmp_path / name / "candidates.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    leader, follower = together(2)
    while not (tmp_path / "0" / "candidates.jsonl").exists():
        assert leader.poll() is None, leader.communicate()[1]
        time.sleep(0.005)
    follower.kill()
    expected = answer(start(*SEARCH, f"--out={tmp_path / 'alone'}"))
    leader.communicate(timeout=PATIENCE)
    assert leader.returncode != 0 and len(history("0")) < len(history("alone"))

    for result in map(answer, together(3)):
        assert result["winner"]["metric"] == expected["winner"]["metric"]
        assert result["winner"]["test"] == pytest.approx(expected["winner"]["test"], abs=1e-6)
    for found, single in zip(history("0"), history("alone"), strict=True):
        assert (found["metric"], found["status"]) == (single["metric"], single["status"])
        assert found["fitness"] == pytest.approx(single["fitness"], abs=1e-6)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "alone"]
