"""A real PostgreSQL with pgvector, on loopback, run by an ordinary user."""

import contextlib
import dataclasses
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest


@dataclasses.dataclass(frozen=True)
class Server:
    programs: Path
    environment: dict

    def psql(self, *words, check=True):
        command = [self.programs / "psql", "-XAtqw", *words]
        done = subprocess.run(command, env=self.environment, capture_output=True, encoding="utf-8")
        assert not (check and done.returncode), done.stderr
        return done

    def rows(self, query, before=""):
        wrapped = f"{before} SELECT coalesce(json_agg(t), '[]') FROM ({query}) t"
        return json.loads(self.psql("-c", wrapped).stdout)


def find_programs():
    """`SMGJAX_POSTGRES` names the folder of `initdb`, where that is not on the path."""
    found = shutil.which("initdb", path=os.environ.get("SMGJAX_POSTGRES"))
    if found is None:
        pytest.skip("PostgreSQL was not found on the path or in SMGJAX_POSTGRES")
    return Path(found).resolve().parent


@contextlib.contextmanager
def running():
    """Connections are those of a role that owns the database and is no superuser."""
    programs, password = find_programs(), secrets.token_hex()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {"PATH": os.defpath, "LC_ALL": "C", "PGCLIENTENCODING": "UTF8"}
    environment |= {"PGHOST": "127.0.0.1", "PGPORT": str(port), "PGPASSWORD": password}
    with tempfile.TemporaryDirectory(prefix="smgjax-postgres-") as place:
        Path(place, "password").write_text(password)
        account = {}
        if os.geteuid() == 0:
            for each in place, Path(place, "password"):
                shutil.chown(each, "nobody")
            account = {"user": "nobody", "group": 65534, "extra_groups": []}

        options = {"cwd": place, "env": environment, "text": True, **account}
        words = ["-D", "data", "-N", "-U", "admin", "-E", "UTF8"]
        words += ["-A", "scram-sha-256", "--pwfile=password"]
        subprocess.run([programs / "initdb", *words], check=True, **options)
        words = ["-D", "data", "-F", "-h", "127.0.0.1", "-k", ""]
        process = subprocess.Popen([programs / "postgres", *words], **options)
        try:
            admin = Server(programs, environment | {"PGUSER": "admin", "PGDATABASE": "postgres"})
            while "ready" not in _status(Path(place, "data", "postmaster.pid")):
                assert process.poll() is None, "PostgreSQL did not start"
                time.sleep(0.05)
            if not admin.rows("SELECT name FROM pg_available_extensions WHERE name = 'vector'"):
                pytest.skip(f"The PostgreSQL in {programs} has no pgvector")
            admin.psql(
                *("-c", "CREATE EXTENSION vector"),
                *("-c", f"CREATE ROLE shop LOGIN PASSWORD '{password}'"),
                *("-c", "ALTER DATABASE postgres OWNER TO shop"),
            )
            yield Server(programs, admin.environment | {"PGUSER": "shop"})
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()


def _status(path):
    """The last word of the server's own pid file."""
    return path.read_text().split()[-1:] if path.exists() else []
