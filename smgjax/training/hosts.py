"""Sharing jobs among processes, on one machine or many.

Every process runs the same program and asks for the same jobs. Candidates are independent, so
only finished trials travel, as bytes through the coordinator's key-value store.

JAX has no public way to that store, and its public collectives will not do. A process in
`process_allgather` goes on waiting for one that has left with an error, and ignores Ctrl-C. On a
CPU, each process also opens a port at its own name's address, which on Debian is loopback.
"""

import atexit
import contextlib
import hashlib
import ipaddress
import itertools
import json
import re
import socket
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import jax

from smgjax.errors import SmgjaxError
from smgjax.training.config import ComputeConfig
from smgjax.training.jobs import Fit, Job, Trial
from smgjax.training.serializing import from_bytes, to_bytes

T = TypeVar("T")

_HEARTBEAT_SECONDS = 10
_SHUTDOWN_SECONDS = 24 * 3600
"""Long, because process 0 may have work of its own left. A dead process is noticed sooner."""
_POLL_MILLISECONDS = 1000
_exchanges = itertools.count()


def join(compute: ComputeConfig) -> None:
    """Connects to the other processes, if the config asks for that. Call it before using JAX."""
    place = _place(compute)
    if place is None or jax.distributed.is_initialized():
        return
    if compute.coordinator and place["num_processes"] > 1:
        _check_reachable(compute.coordinator)
    if compute.coordinator and compute.process == 0:
        _check_can_listen(compute.coordinator)
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            shutdown_timeout_seconds=_SHUTDOWN_SECONDS,
            **place,
        )
    except ValueError as error:
        raise SmgjaxError(
            f"--distributed found no Slurm, MPI or cloud TPU job ({error}). Start the processes "
            "with srun or mpirun, or give --coordinator, --processes and --process."
        ) from error
    except RuntimeError as error:
        raise SmgjaxError(f"The processes could not be joined: {error}") from error
    atexit.register(_say_goodbye)


def _place(compute: ComputeConfig) -> dict[str, Any] | None:
    """Where this process stands, as arguments for JAX. Empty if the cluster is to say."""
    flags = {name: getattr(compute, name) for name in ("coordinator", "processes", "process")}
    missing = [f"--{name}" for name, value in flags.items() if value is None]
    if len(missing) == len(flags):
        return {} if compute.distributed else None
    if missing:
        raise SmgjaxError(
            f"--coordinator, --processes and --process go together. Add {' and '.join(missing)}."
        )
    address, processes, process = flags.values()
    match = re.fullmatch(r"[^\s/]+:([0-9]{1,5})", str(address))
    if not match or not 0 < int(match[1]) < 2**16:
        raise SmgjaxError(f"--coordinator must be HOST:PORT, such as node1:7654, not {address!r}.")
    if process >= processes:
        raise SmgjaxError(f"--process counts from 0, so it must be below --processes={processes}.")
    return {
        "coordinator_address": address,
        "coordinator_bind_address": address,
        "num_processes": processes,
        "process_id": process,
        "cluster_detection_method": "deactivate",
    }


def _check_reachable(address: str) -> None:
    """Debian gives a machine's own name a loopback address, where no other machine gets through."""
    host, _, port = address.rpartition(":")
    host = host.strip("[]")
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(host)
        return
    try:
        found = [str(place[0]) for *_, place in socket.getaddrinfo(host, port)]
    except (OSError, UnicodeError):
        return  # A name may come into being only when process 0 starts.
    is_meant = "localhost" in host.lower()
    if not is_meant and all(ipaddress.ip_address(each).is_loopback for each in found):
        raise SmgjaxError(
            f"On this machine, {host} stands for the loopback address {found[0]} (see /etc/hosts), "
            "which other machines cannot reach. Give --coordinator the network address of process "
            f"0's machine, as `hostname -I` prints it there, or localhost:{port} if all the "
            "processes run on this one."
        )


def _check_can_listen(address: str) -> None:
    """JAX crashes on an address that it cannot bind."""
    host, _, port = address.rpartition(":")
    try:
        family, *_, place = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        socket.create_server(place, family=family).close()
    except (OSError, UnicodeError) as error:
        raise SmgjaxError(
            f"Process 0 cannot listen at --coordinator={address} ({error}). Give an address of "
            "its own machine, with a free port."
        ) from error


def is_leader() -> bool:
    """Whether this is process 0, which alone writes files."""
    return _alone() or _state().process_id == 0


def from_leader(value: T) -> T:
    """Process 0's value, which must fit in JSON. Every process must make this call."""
    if _alone():
        return value
    return json.loads(_exchange(json.dumps(value).encode() if is_leader() else b"")[0])


def across_processes(fit: Fit) -> Fit:
    """Each process trains its share of the jobs, and gets every trial, in the jobs' order.

    A state stays in the process that made it, and a job that continues from it goes there.
    """
    if _alone():
        return fit

    def shared(jobs: Sequence[Job]) -> Iterator[tuple[int, Trial]]:
        shares = share_out(len(jobs), _holdings(jobs))
        mine = shares[_state().process_id]
        trials = {mine[place]: each for place, each in fit([jobs[index] for index in mine])}
        messages = _exchange(_pack([to_bytes(trials[index]) for index in mine]))
        for share, message in zip(shares, messages, strict=True):
            if share is not mine:
                for index, data in zip(share, _unpack(message), strict=True):
                    trials[index] = from_bytes(jobs[index].candidate, data)
        yield from sorted(trials.items())

    return shared


def share_out(jobs: int, holdings: Sequence[Sequence[int]]) -> list[list[int]]:
    """Each process's jobs: those whose states it holds, up to an even share, and then any."""
    most, waiting = -(-jobs // len(holdings)), set(range(jobs))
    shares = []
    for held in holdings:
        shares.append([index for index in held if index in waiting][:most])
        waiting.difference_update(shares[-1])
    for index in sorted(waiting):
        min(shares, key=len).append(index)
    return shares


def _holdings(jobs: Sequence[Job]) -> list[list[int]]:
    """For each process, the jobs that it can continue. Refuses if they want different jobs."""
    wanted = [(job.candidate.describe(), job.seed, job.epochs, job.stopping) for job in jobs]
    digest = hashlib.sha256(json.dumps(wanted, default=repr).encode()).hexdigest()
    held = [index for index, job in enumerate(jobs) if job.start and job.start.state is not None]
    replies = [json.loads(each) for each in _exchange(json.dumps([digest, held]).encode())]
    if any(theirs != digest for theirs, _ in replies):
        raise SmgjaxError(
            "The processes ask for different candidates. Give each the same data and settings."
        )
    return [held for _, held in replies]


def _alone() -> bool:
    return not jax.distributed.is_initialized() or _state().num_processes == 1


def _state() -> Any:
    """A lone process never asks, so it runs whatever JAX has changed here."""
    from jax._src import distributed

    return distributed.global_state


def _store() -> Any:
    return _state().client


def _exchange(message: bytes) -> list[bytes]:
    """Every process's message, once all have sent one."""
    turn, me = next(_exchanges), _state().process_id
    _store().key_value_set_bytes(f"smgjax/{turn}/{me}", message)
    messages = [
        message if process == me else _receive(turn, process)
        for process in range(_state().num_processes)
    ]
    if turn:  # Whoever has sent in this turn has read the one before.
        _store().key_value_delete(f"smgjax/{turn - 1}/{me}")
    return messages


def _receive(turn: int, process: int) -> bytes:
    """Waits in short spells, so that Ctrl-C works and a process that has left is noticed."""
    gone = False
    while True:
        try:
            key = f"smgjax/{turn}/{process}"
            return _store().blocking_key_value_get_bytes(key, _POLL_MILLISECONDS)
        except jax.errors.JaxRuntimeError as error:
            if gone or "DEADLINE_EXCEEDED" not in str(error):
                raise SmgjaxError(
                    "Another process has stopped, and its own output says why. Start them all "
                    "again to resume."
                ) from error
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            gone = str(process) in dict(_store().key_value_dir_get("smgjax/gone")).values()


def _say_goodbye() -> None:
    """A process that exits waits for the others, who must not wait for it in turn."""
    if _store() is not None:
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            me = str(_state().process_id)
            _store().key_value_set(f"smgjax/gone/{me}", me)


def _pack(parts: Sequence[bytes]) -> bytes:
    return b"".join(len(part).to_bytes(8) + part for part in parts)


def _unpack(message: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(message):
        start = end + 8
        end = start + int.from_bytes(message[end:start])
        yield message[start:end]
