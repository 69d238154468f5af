"""What a run has finished, so that it is never done twice: trainings, and decisions."""

import base64
import collections
import contextlib
import dataclasses
import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from smgjax.errors import SmgjaxError
from smgjax.runs.files import FORMAT, check_format, writing
from smgjax.runs.identity import digest
from smgjax.training import hosts
from smgjax.training.jobs import Fit, Job, Trial
from smgjax.training.serializing import from_bytes, to_bytes

T = TypeVar("T")


class Store:
    """Bytes by key in an SQLite file, or in memory. A write is whole, or it never happened.

    A store in a locked folder needs no `locking` of its own, which some file systems lack.
    """

    def __init__(self, path: Path | None = None, *, locking: bool = True) -> None:
        self._path = path or Path(":memory:")
        uri = f"file:{quote(bytes(self._path), safe='')}?nolock={int(not locking)}"
        with self._guard():
            self._database = sqlite3.connect(uri, uri=True, timeout=60, isolation_level=None)
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            check_format(self._path, version)
            if not version:
                self._database.execute(
                    "CREATE TABLE IF NOT EXISTS entries (key PRIMARY KEY, value)"
                )
                self._database.execute(f"PRAGMA user_version = {FORMAT}")

    def get(self, key: str) -> bytes | None:
        with self._guard():
            row = self._database.execute(
                "SELECT value FROM entries WHERE key = ?", [key]
            ).fetchone()
        return row and row[0]

    def put(self, key: str, value: bytes) -> None:
        with self._guard():
            self._database.execute("REPLACE INTO entries VALUES (?, ?)", [key, value])

    def close(self) -> None:
        self._database.close()

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            with writing(self._path):
                yield
        except sqlite3.DatabaseError as error:
            raise SmgjaxError(
                f"{self._path} is damaged ({error}). Delete it, and its trainings are done again."
            ) from error


@dataclasses.dataclass
class Checkpoint:
    """A run's own store, and perhaps one that it shares with other runs.

    Only process 0 has files. What it finds in them, it tells the other processes.

    Attributes:
        borrowed: How many trainings came from the shared store.
    """

    own: Store
    shared: Store | None = None

    def read(self, name: str) -> Any:
        return hosts.from_leader(json.loads(self.own.get(name) or "null"))

    def write(self, name: str, value: Any) -> None:
        self.own.put(name, json.dumps(value).encode())

    def once(self, name: str, compute: Callable[[], T]) -> T:
        """A JSON value that is computed the first time, and is the same on every resume."""
        if (stored := self.read(name)) is None:
            stored = hosts.from_leader([compute() if hosts.is_leader() else None])
            self.write(name, stored)
        return json.loads(json.dumps(stored))[0]

    @property
    def borrowed(self) -> int:
        return json.loads(self.own.get("borrowed") or "0")

    def remembering(self, fit: Fit, context: str) -> Fit:
        """`context` stands for all that a job's trial depends on, besides the job.

        A job that is asked for twice is trained twice, as a search without the equivalence check
        means it to be. A model is not stored, so a job that keeps one is always trained.
        """
        asked = collections.Counter[str]()

        def remembered(jobs: Sequence[Job]) -> Iterator[tuple[int, Trial]]:
            keys = []
            for job in jobs:
                asked[key := _key(context, job)] += 1
                keys.append((key, f"{key}/{asked[key]}"))
            found = hosts.from_leader(
                [
                    "" if "model" in job.keep else self._find(*key)
                    for job, key in zip(jobs, keys, strict=True)
                ]
            )
            missing = [index for index, text in enumerate(found) if not text]
            for index, text in enumerate(found):
                if text:
                    yield index, from_bytes(jobs[index].candidate, base64.b64decode(text))
            for place, trial in fit([jobs[index] for index in missing]) if missing else ():
                shared_key, own_key = keys[missing[place]]
                data = to_bytes(dataclasses.replace(trial, model=None))
                if trial.status == "unfinished":
                    asked[shared_key] -= 1
                else:
                    self.own.put(own_key, data)
                if self.shared is not None and trial.trained:
                    self.shared.put(shared_key, data)
                yield missing[place], trial

        return remembered

    def _find(self, shared_key: str, own_key: str) -> str:
        data = self.own.get(own_key)
        if data is None and self.shared is not None and (data := self.shared.get(shared_key)):
            self.write("borrowed", self.borrowed + 1)
            self.own.put(own_key, data)
        return base64.b64encode(data or b"").decode()


def _key(context: str, job: Job) -> str:
    stopping = job.stopping and dataclasses.astuple(job.stopping)
    what = job.candidate.describe(), job.seed, job.epochs, stopping, "per_user" in job.keep
    return digest([context, *what, job.boost_epochs] if job.boost_epochs else [context, *what])
