"""What this machine has, and how many candidates fit in it."""

import dataclasses

import jax

from smgjax.errors import SmgjaxError
from smgjax.kernels import build
from smgjax.metrics import operators as op
from smgjax.metrics.circuit import Builder, is_primitive
from smgjax.metrics.language import Language
from smgjax.metrics.tree import Kind, Operator
from smgjax.models.interactions import Products
from smgjax.ranking.full import Blocks
from smgjax.training.config import ComputeConfig
from smgjax.training.limits import USABLE_SHARE, cores, usable_host_bytes
from smgjax.training.schedules import Cores, Devices, Schedule

_LARGEST_DENSE_GRAPH = 2**25
_GIGABYTE = 2**30
_GROUP_FLOATS = {"cpu": (2**19, 2**21), "accelerator": (2**22, 2**22)}
"""The floats in the batches of the smallest and of the largest group under `vmap`. A smaller one
saves less than its compilation costs. A larger one leaves the cache, and mixes short tapes with
long ones."""
_GROUPS_ON_AN_ACCELERATOR = 3


@dataclasses.dataclass(frozen=True)
class Route:
    """The code that will run. Every result carries it.

    Attributes:
        kernels: "native", "jax", or "mixed" where an operator has no kernel and the formula alone
            runs in JAX.
        reason: Why it is not "native", unless that was asked for.
    """

    backend: str
    devices: int
    processes: int
    schedule: str
    kernels: str
    reason: str | None = None

    @property
    def has_kernels(self) -> bool:
        return self.kernels != "jax"

    def describe(self) -> str:
        kernels = {"native": "native kernels", "jax": "pure JAX"}.get(self.kernels)
        words = f"{self.backend}, {kernels or 'native kernels with the formula in JAX'}"
        return words + (f": {self.reason}" if self.reason else "")

    def products(self, users: int, items: int) -> Products:
        if self.kernels != "jax":
            return "native"
        if self.schedule == "cores":
            return "csr"
        return "dense" if users * items <= _LARGEST_DENSE_GRAPH else "edges"

    def blocks(self) -> Blocks:
        return Blocks() if self.backend == "cpu" else Blocks(users=8192, floats=2**28)


@dataclasses.dataclass(frozen=True)
class Workload:
    """The sizes that memory and time grow with.

    Attributes:
        rows: The batch size times the vectors for a user.
        frozen: Whether all candidates share one set of vectors.
        reranks: Whether only a shortlist is ranked.
        entries: Those of the sparse rows that a tower multiplies at each step.
    """

    users: int
    items: int
    pairs: int
    dimensions: int
    rows: int
    operations: int
    propagates: bool
    k: int
    frozen: bool = False
    reranks: bool = False
    entries: int = 0


def choose_route(config: ComputeConfig, language: Language) -> Route:
    backend = jax.default_backend()
    several = backend != "cpu" or jax.local_device_count() > 1
    schedule = config.schedule if config.schedule != "auto" else "vmap" if several else "cores"
    devices = jax.local_device_count() if schedule == "vmap" else 1
    route = Route(backend, devices, jax.process_count(), schedule, "jax")
    if config.kernels == "jax":
        return route
    if backend != "cpu" or schedule != "cores":
        if config.kernels == "native":
            raise SmgjaxError("--kernels=native needs a CPU and --schedule=cores.")
        return route
    if reason := build.unavailable():
        if config.kernels == "native":
            raise SmgjaxError(f"--kernels=native cannot be had: {reason}.")
        return dataclasses.replace(route, reason=reason)
    if missing := [each.name for each in language.operators if not _has_kernel(each)]:
        return dataclasses.replace(route, kernels="mixed", reason=f"{missing[0]} has no kernel")
    return dataclasses.replace(route, kernels="native")


def _has_kernel(operator: Operator) -> bool:
    if operator in op.TABLE:
        return True
    gate = Builder(expand=True)
    kinds = (*operator.inputs, *[Kind.SCALAR] * operator.constant)
    gate(operator, *(gate(op.U if kind is Kind.VECTOR else op.POPULARITY) for kind in kinds))
    return is_primitive(tuple(gate.gates))


def candidate_bytes(route: Route, work: Workload) -> int:
    """An estimate of the most memory that one candidate in flight takes."""
    table = (work.users + work.items) * work.dimensions * (not work.frozen)
    batch = work.rows * work.dimensions
    floats = (8 if route.kernels != "jax" else 12) * table + 4 * batch
    if route.kernels != "native":  # A CPU runs a tape in small blocks, so tracing takes the most.
        floats += (work.operations if route.backend == "cpu" else 3 * (work.operations + 4)) * batch
    if route.products(work.users, work.items) == "edges" and work.propagates:
        floats += 2 * work.pairs * work.dimensions * (route.backend == "cpu")
    if work.entries:
        by_edges = route.schedule == "vmap" and route.backend == "cpu"
        floats += 8 * table + 2 * work.entries * work.dimensions * by_edges
    return 4 * (floats + (_ranking_floats(route, work) if route.schedule == "cores" else 0))


def shared_bytes(route: Route, work: Workload) -> int:
    """An estimate of the memory on each device that does not grow with the candidates."""
    dense = work.users * work.items * (route.products(work.users, work.items) == "dense")
    rankings = _groups_in_flight(route) if route.schedule == "vmap" else 0
    content = 4 * work.entries + work.frozen * (work.users + work.items) * work.dimensions
    return 4 * (12 * work.pairs + dense + content + rankings * _ranking_floats(route, work))


def _groups_in_flight(route: Route) -> int:
    return max(1, cores() // route.devices) if route.backend == "cpu" else _GROUPS_ON_AN_ACCELERATOR


def _ranking_floats(route: Route, work: Workload) -> int:
    floats = 12 * work.users * min(work.k, work.items)
    if route.kernels != "native":
        floats += 4 * route.blocks().floats + 12 * work.items * work.dimensions * (not work.reranks)
    elif work.frozen and not work.reranks:
        floats += work.items * work.dimensions
    return floats


def choose_schedule(config: ComputeConfig, route: Route, work: Workload, wanted: int) -> Schedule:
    """As many candidates in flight as are `wanted`, as far as the cores and the memory allow."""
    each, shared = candidate_bytes(route, work), shared_bytes(route, work)
    usable = usable_bytes(route)
    room = (usable - shared) // each
    least = -(-(config.in_flight or 1) // route.devices)
    if room < least:
        advice = "--in_flight" if room >= 1 else "--dimensions or --batch_size, or raise --k_core"
        raise SmgjaxError(f"Training {shortfall(shared + least * each, usable)}. Lower {advice}.")
    if route.schedule == "cores":
        workers = config.in_flight or (min(cores(), room) if route.backend == "cpu" else 1)
        return Cores(workers, cores(), native=route.kernels != "jax")
    wanted = max(1, -(-wanted // (route.processes * route.devices)))
    room_in_flight = least if config.in_flight else room
    floats = _GROUP_FLOATS.get(route.backend, _GROUP_FLOATS["accelerator"])
    smallest, largest = (max(1, round(x / (work.rows * work.dimensions))) for x in floats)
    buckets = [-(-wanted // -(-wanted // min(largest, room_in_flight)))]
    while buckets[0] >= 2 * smallest:
        buckets.insert(0, -(-buckets[0] // 2))
    workers = min(_groups_in_flight(route), room_in_flight // buckets[-1])
    keeps_states = room >= workers * buckets[-1] + wanted
    return Devices(tuple(jax.local_devices()), tuple(buckets), workers, keeps_states)


def usable_bytes(route: Route) -> int:
    """The memory that training may take on each device."""
    stats = jax.local_devices()[0].memory_stats() if route.backend != "cpu" else None
    if not stats:  # Some allocators keep no count.
        return usable_host_bytes() // route.devices
    return int(USABLE_SHARE * (stats["bytes_limit"] - stats["bytes_in_use"]))


def shortfall(needed: float, usable: float) -> str:
    return (
        f"needs about {needed / _GIGABYTE:,.1f} GB of memory, and "
        f"{usable / _GIGABYTE:,.1f} GB can be used"
    )
