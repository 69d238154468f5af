"""A run folder on a file system that has no locks."""

import contextlib
import errno
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from smgjax.errors import SmgjaxError
from smgjax.runs import files
from smgjax.runs.checkpoint import Store

fcntl = pytest.importorskip("fcntl")
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP], ids=errno.errorcode.get)
def no_flock(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)


def test_a_second_writer_is_kept_out_until_the_first_has_left(no_flock, tmp_path):
    with (
        files.locked(tmp_path, "Busy."),
        pytest.raises(SmgjaxError, match=r"^Busy\."),
        files.locked(tmp_path, "Busy."),
    ):
        pass
    with files.locked(tmp_path, "Busy."):
        pass


def test_a_job_requeued_on_another_host_is_told_which_file_to_remove(no_flock, tmp_path):
    (tmp_path / ".writing").write_text("4242\nanother-node\n")
    with pytest.raises(SmgjaxError) as refused, files.locked(tmp_path, "Busy."):
        pass
    Path(re.search(r"remove (.*) and give", str(refused.value))[1]).unlink()
    with files.locked(tmp_path, "Busy."):
        pass


def test_a_job_killed_on_this_host_resumes(no_flock, tmp_path):
    die = "import filelock, os, sys; _ = filelock.SoftFileLock(sys.argv[1]).acquire(); os._exit(0)"
    subprocess.run([sys.executable, "-c", die, tmp_path / ".writing"], check=True)
    assert (tmp_path / ".writing").exists()
    with files.locked(tmp_path, "Busy."):
        pass
    assert not (tmp_path / ".writing").exists()


def test_a_runs_own_store_asks_for_no_lock(tmp_path):
    path = tmp_path / "100% of a run?#" / "é.sqlite"
    path.parent.mkdir()
    store, holder = Store(path, locking=False), sqlite3.connect(path)
    with contextlib.closing(store), contextlib.closing(holder):
        holder.execute("BEGIN EXCLUSIVE")
        store.put("key", b"value")
    with contextlib.closing(Store(shutil.copy(path, tmp_path / "copy"))) as store:
        assert store.get("key") == b"value"
