import dataclasses

import jax
import numpy as np
import pytest

from smgjax.datasets.holdout import Holdout
from smgjax.errors import SmgjaxError
from smgjax.metrics.language import PAPER
from smgjax.metrics.parsing import parse
from smgjax.training import resources
from smgjax.training.config import ComputeConfig
from smgjax.training.fitting import to_spec
from smgjax.training.population import plan_memory, to_data, workload
from smgjax.training.resources import Route, Workload, choose_route, choose_schedule
from smgjax.training.schedules import Devices, mapped_epoch, mapped_init
from tests.models.oracle import small_matrix, sparse
from tests.training import world

LASTFM = Workload(1892, 4489, 38_000, 64, rows=3 * 2048, operations=12, propagates=True, k=20)
GPU = Route("gpu", devices=1, processes=1, schedule="vmap", kernels="jax")


@pytest.fixture
def room_for(monkeypatch):
    """Gives each device the memory for so many candidates."""

    def limit(candidates, route=GPU):
        each, shared = (
            f(route, LASTFM) for f in (resources.candidate_bytes, resources.shared_bytes)
        )
        monkeypatch.setattr(resources, "usable_bytes", lambda _: shared + candidates * each)

    return limit


@pytest.mark.parametrize("route", world.ROUTES)
def test_work_that_cannot_fit_is_refused_with_the_estimate_and_the_flag(route):
    setup = world.setup_for(world.ROUTES[route], dimensions=4096, batch_size=2**24)
    with pytest.raises(SmgjaxError, match=r"about [\d,]+\.\d GB.*--dimensions or --batch_size"):
        plan_memory(setup, world.HOLDOUT, 1)


def test_too_many_in_flight_are_refused(room_for):
    room_for(3)
    schedule = choose_schedule(ComputeConfig(in_flight=3), GPU, LASTFM, 9)
    assert (schedule.buckets, schedule.workers) == ((3,), 1)
    with pytest.raises(SmgjaxError, match=r"GB can be used\. Lower --in_flight"):
        choose_schedule(ComputeConfig(in_flight=4), GPU, LASTFM, 9)


@pytest.mark.parametrize(
    ("room", "devices", "processes", "wanted", "per_device", "workers"),
    [
        (100, 1, 1, 35, 9, 3),
        (20, 1, 1, 35, 9, 2),
        (8, 1, 1, 35, 7, 1),
        (1, 1, 1, 35, 1, 1),
        (100, 4, 1, 35, 9, 3),
        (8, 4, 1, 35, 5, 1),
        (100, 4, 2, 35, 5, 3),
        (100, 4, 1, 1, 1, 3),
        (100, 1, 1, 0, 1, 3),
    ],
)
def test_groups_are_even_and_follow_the_memory(
    room_for, room, devices, processes, wanted, per_device, workers
):
    route = dataclasses.replace(GPU, devices=devices, processes=processes)
    room_for(room, route)
    schedule = choose_schedule(ComputeConfig(), route, LASTFM, wanted)
    assert (schedule.buckets[-1], schedule.workers) == (per_device, workers)


def test_states_wait_on_the_device_only_where_there_is_room(room_for):
    for room in 30, 100:
        room_for(room)
        assert choose_schedule(ComputeConfig(), GPU, LASTFM, 35).keeps_states == (room == 100)


def test_a_cpu_trains_one_candidate_on_each_core_as_far_as_memory_allows(room_for):
    route = Route("cpu", 1, 1, "cores", "native")
    for room in (1, 10**4):
        room_for(room, route)
        workers = choose_schedule(ComputeConfig(), route, LASTFM, 50).workers
        assert workers == min(room, resources.cores())


def test_native_kernels_under_vmap_are_refused():
    with pytest.raises(SmgjaxError, match="--schedule=cores"):
        choose_route(ComputeConfig(kernels="native", schedule="vmap"), PAPER)


def test_a_large_graph_is_not_held_dense():
    assert (GPU.products(6040, 3706), GPU.products(29_858, 40_981)) == ("dense", "edges")


@pytest.mark.slow
def test_the_estimate_covers_what_xla_allocates():
    holdout = Holdout(*[sparse(small_matrix(300, 500))] * 2)
    setup = world.setup_for(world.ROUTES["vmap"], PAPER, dimensions=64, batch_size=2048, loss="bpr")
    text = "cos(add(unit(u), project(u, v)), hadamard(unit(sub(u, v)), project(v, add(u, v))))"
    job, data = world.job(parse(text)), to_data(setup, holdout)
    mesh, allocated = Devices(tuple(jax.devices()[:1]), (4,)).mesh, 0
    for trainer in (setup.trainer(job.candidate, traced=traced) for traced in (False, True)):
        spec = jax.tree.map(lambda leaf: np.stack([leaf] * 4), to_spec(trainer, job))
        state = jax.eval_shape(mapped_init(trainer, mesh), data, spec)
        stats = mapped_epoch(trainer, mesh).lower(data, spec, state).compile().memory_analysis()
        allocated = max(allocated, (stats.temp_size_in_bytes + stats.output_size_in_bytes) / 4)
    estimate = resources.candidate_bytes(setup.route, workload(setup, holdout))
    assert allocated <= estimate <= 3 * allocated
