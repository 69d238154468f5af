"""Limits as Linux lays them out, in a folder of the test's."""

import builtins
import io
import os
from types import SimpleNamespace

import psutil
import pytest

from smgjax.training import limits

GB = 10**9
UNLIMITED_V1 = 9223372036854771712
JOB = "system.slice/slurmstepd.scope/job_7"


@pytest.mark.parametrize(
    ("memberships", "files", "free"),
    [
        pytest.param(None, {}, 500, id="not Linux"),
        pytest.param("0::/", {"memory.max": "max"}, 500, id="no limit"),
        pytest.param("0::/", {"memory.max": 900 * GB}, 500, id="a limit above what is free"),
        pytest.param("0::/", {"memory.max": 8 * GB}, 7, id="Docker"),
        pytest.param("0::/", {"memory.max": GB // 2}, 0, id="over the limit"),
        pytest.param(
            f"0::/{JOB}/step_0/user/task_0",
            {
                f"{JOB}/step_0/user/task_0/memory.max": "max",
                f"{JOB}/step_0/memory.max": 32 * GB,
                f"{JOB}/memory.max": 16 * GB,
                f"{JOB}/memory.stat": f"anon {5 * GB}\nfile {9 * GB}\nshmem {GB}",
                "system.slice/slurmstepd.scope/job_8/memory.max": 2 * GB,
            },
            10,
            id="Slurm, beside other tasks and cached files",
        ),
        pytest.param(
            "5:cpu,cpuacct:/\n4:memory:/slurm/uid_1/job_7/step_0\n0::/",
            {
                "memory/memory.limit_in_bytes": UNLIMITED_V1,
                "memory/slurm/uid_1/job_7/memory.limit_in_bytes": 16 * GB,
                "memory/slurm/uid_1/job_7/memory.stat": f"rss 0\ntotal_rss {4 * GB}",
                "memory/slurm/uid_1/job_7/step_0/memory.limit_in_bytes": UNLIMITED_V1,
            },
            12,
            id="Slurm on v1",
        ),
        pytest.param(
            "4:memory:/docker/3f2a", {"memory/memory.limit_in_bytes": 4 * GB}, 3, id="Docker on v1"
        ),
    ],
)
def test_the_tightest_memory_limit_holds(tmp_path, monkeypatch, memberships, files, free):
    """The machine has 500 GB free, and this process holds 1."""
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    if memberships:
        (tmp_path / "memberships").write_text(f"{memberships}\n")
    monkeypatch.setattr(limits, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=500 * GB))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=GB))
    assert limits.usable_host_bytes() == pytest.approx(0.8 * free * GB)


@pytest.mark.parametrize(
    ("files", "allowed", "cores"),
    [
        ({"cpu.max": "200000 100000"}, 64, 2),
        ({"cpu.max": "50000 100000"}, 64, 1),
        ({"cpu.max": "max 100000"}, 8, 8),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 64, 2),
    ],
)
def test_a_cpu_quota_and_an_affinity_hold_on_64_cores(monkeypatch, files, allowed, cores):
    files = {f"/sys/fs/cgroup/{name}": content for name, content in files.items()}
    with monkeypatch.context() as patch:
        patch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
        patch.setattr(os, "cpu_count", lambda: 64)
        patch.setattr(os, "sched_getaffinity", lambda _: range(allowed), raising=False)
        patch.setattr(os.path, "exists", files.__contains__)
        patch.setattr(builtins, "open", lambda path: io.StringIO(files[path]))
        found = limits.cores()
    assert found == cores
