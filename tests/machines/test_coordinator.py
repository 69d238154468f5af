"""Which addresses get as far as JAX. Nothing here connects to anything."""

import socket

import jax
import pytest

from smgjax.errors import SmgjaxError
from smgjax.training import hosts
from smgjax.training.config import ComputeConfig

HOSTS = {"node1": "127.0.1.1", "node2": "192.0.2.2", "localhost": "127.0.0.1"}


class ReachedJaxError(Exception):
    pass


@pytest.fixture(autouse=True)
def debian(monkeypatch):
    def resolve(host, port, **_):
        if host not in HOSTS:
            raise socket.gaierror("Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (HOSTS[host], int(port)))]

    def initialize(**_):
        raise ReachedJaxError

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)


@pytest.mark.parametrize("process", [0, 1])
def test_a_name_that_stands_for_loopback_is_refused_with_the_cause(process):
    cause = r"node1 stands for the loopback address 127\.0\.1\.1 .* or localhost:7654"
    with pytest.raises(SmgjaxError, match=cause):
        hosts.join(ComputeConfig(coordinator="node1:7654", processes=2, process=process))


@pytest.mark.parametrize("host", ["node2", "not-yet-up", "localhost", "127.0.0.1", "[::1]"])
def test_other_names_and_a_loopback_that_is_meant_are_taken(host):
    with pytest.raises(ReachedJaxError):
        hosts.join(ComputeConfig(coordinator=f"{host}:7654", processes=2, process=1))
