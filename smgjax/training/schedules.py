"""Two ways to map the trainer over candidates: one on each core, or many in step on each device."""

import concurrent.futures
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from smgjax.kernels import build
from smgjax.models.scorer import FormulaScorer
from smgjax.ranking.full import Model
from smgjax.training.trainer import Data, Spec, State, Trainer

T = TypeVar("T")

_AXIS = "candidates"


class Group(NamedTuple):
    """Candidates that advance together."""

    trainer: Trainer
    data: Data
    spec: Spec
    state: State


class Schedule(Protocol):
    @property
    def workers(self) -> int:
        """How many groups are in flight."""

    def group_size(self, jobs: int, trainer: Trainer) -> int:
        """How many of so many jobs, which share that trainer, advance together."""

    def map(self, tasks: Sequence[Callable[[threading.Event], T]]) -> Iterator[T]:
        """Runs tasks, each of which trains a group until the event is set."""

    def each(self, function: Callable[[int], T], indices: Sequence[int]) -> list[T]:
        """Applies a function, which waits for the device, to those members of a group."""

    def start(
        self, trainer: Trainer, data: Data, specs: Sequence[Spec], states: Sequence[State]
    ) -> Group: ...

    def advance(self, group: Group, steps: int) -> tuple[Group, int]:
        """The group, and the steps that it took: those asked for, or else a whole epoch's."""

    def model(self, group: Group, index: int) -> Model: ...

    def state(self, group: Group, index: int) -> State: ...


_init = jax.jit(Trainer.init, static_argnums=0)
_advance = jax.jit(Trainer.advance, static_argnums=0, donate_argnums=3)
_model = jax.jit(Trainer.model, static_argnums=0)


def _in_threads(
    tasks: Sequence[Callable[[threading.Event], T]], workers: int, left: Callable[[int], None]
) -> Iterator[T]:
    """Results as they come. `left` is told how many tasks remain."""
    stop = threading.Event()
    with concurrent.futures.ThreadPoolExecutor(workers) as pool:
        try:
            left(len(tasks))
            futures = concurrent.futures.as_completed([pool.submit(task, stop) for task in tasks])
            for done, future in enumerate(futures, 1):
                left(len(tasks) - done)
                yield future.result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


@dataclasses.dataclass(frozen=True)
class Cores:
    """A thread for each candidate in flight. Cores that are left idle help the kernels."""

    workers: int
    cores: int
    native: bool

    def group_size(self, jobs: int, trainer: Trainer) -> int:
        return 1

    def map(self, tasks: Sequence[Callable[[threading.Event], T]]) -> Iterator[T]:
        return _in_threads(tasks, self.workers, self._share_cores)

    def each(self, function: Callable[[int], T], indices: Sequence[int]) -> list[T]:
        return list(map(function, indices))

    def _share_cores(self, tasks: int) -> None:
        if self.native:
            build.set_spare_threads(max(0, self.cores // max(1, min(tasks, self.workers)) - 1))

    def start(
        self, trainer: Trainer, data: Data, specs: Sequence[Spec], states: Sequence[State]
    ) -> Group:
        (spec,) = specs
        # Advancing consumes a state, and the caller may want theirs again.
        state = jax.device_put(states[0], may_alias=False) if states else _init(trainer, data, spec)
        return Group(trainer, data, spec, state)

    def advance(self, group: Group, steps: int) -> tuple[Group, int]:
        return group._replace(state=jax.block_until_ready(_advance(*group, steps))), steps

    def model(self, group: Group, index: int) -> Model:
        return _model(group.trainer, group.data, group.state)

    def state(self, group: Group, index: int) -> State:
        return group.state


@dataclasses.dataclass(frozen=True)
class Devices:
    """`jit` over `shard_map` over `vmap`, with members dealt to the devices in turn.

    Attributes:
        buckets: The members on each device that a group of tapes is padded to, in rising order.
            Each is compiled once. Other scorers are compiled for the jobs at hand.
        workers: Groups in flight. While the host reads one's loop counter, another's kernels run.
        keeps_states: Whether the devices have room for the states that wait for a later round.
    """

    devices: tuple[Any, ...]
    buckets: tuple[int, ...]
    workers: int = 1
    keeps_states: bool = True

    @property
    def mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (_AXIS,), axis_types=(AxisType.Auto,))

    def group_size(self, jobs: int, trainer: Trainer) -> int:
        most = len(self.devices) * self.buckets[-1]
        return most if isinstance(trainer.scorer, FormulaScorer) else -(-jobs // -(-jobs // most))

    def map(self, tasks: Sequence[Callable[[threading.Event], T]]) -> Iterator[T]:
        return _in_threads(tasks, self.workers, lambda _: None)

    def each(self, function: Callable[[int], T], indices: Sequence[int]) -> list[T]:
        with concurrent.futures.ThreadPoolExecutor(len(self.devices)) as pool:
            return list(pool.map(function, indices))

    def start(
        self, trainer: Trainer, data: Data, specs: Sequence[Spec], states: Sequence[State]
    ) -> Group:
        size = -(-len(specs) // len(self.devices))
        if isinstance(trainer.scorer, FormulaScorer):
            size = next(bucket for bucket in self.buckets if bucket >= size)
        data = jax.device_put(data, NamedSharding(self.mesh, PartitionSpec()))
        spec = self._sharded(specs, size, lambda members, _: _stack_on_host(members))
        if not states:
            return Group(trainer, data, spec, mapped_init(trainer, self.mesh)(data, spec))
        state = self._sharded(states, size, lambda *placed: _stack(jax.device_put(*placed)))
        return Group(trainer, data, spec, state)

    def _sharded(self, members: Sequence[T], size: int, stack: Callable[[list[T], Any], T]) -> T:
        """The members and copies of the first, `size` on each device."""
        count, sharding = len(self.devices), NamedSharding(self.mesh, PartitionSpec(_AXIS))
        padded = [*members, *[members[0]] * (count * size - len(members))]
        shards = [
            jax.device_put(stack(padded[first::count], device), device)
            for first, device in enumerate(self.devices)
        ]

        def join(*arrays: jax.Array) -> jax.Array:
            shape = count * size, *arrays[0].shape[1:]
            return jax.make_array_from_single_device_arrays(shape, sharding, list(arrays))

        return jax.tree.map(join, *shards)

    def advance(self, group: Group, steps: int) -> tuple[Group, int]:
        state = mapped_epoch(group.trainer, self.mesh)(group.data, group.spec, group.state)
        taken = group.trainer.epoch_steps(group.data)
        return group._replace(state=jax.block_until_ready(state)), taken

    def model(self, group: Group, index: int) -> Model:
        """The model, on the device that trained it, so that each device ranks its own."""
        device = self.devices[index % len(self.devices)]
        return _exact_model(group.trainer, _shard(group.data, device), self._member(group, index))

    def state(self, group: Group, index: int) -> State:
        state = self._member(group, index)
        return state if self.keeps_states else jax.device_get(state)

    def _member(self, group: Group, index: int) -> State:
        place, device = divmod(index, len(self.devices))
        return _take(_shard(group.state, self.devices[device]), place)


def _over_candidates(function: Callable[..., State], arguments: int, mesh: Mesh) -> Any:
    """The first argument is shared. The others, and the result, have an axis of candidates."""
    each = PartitionSpec(_AXIS)
    return jax.shard_map(
        jax.vmap(function, in_axes=(None, *[0] * arguments)),
        mesh=mesh,
        in_specs=(PartitionSpec(), *[each] * arguments),
        out_specs=each,
        check_vma=False,
    )


@functools.lru_cache(maxsize=32)
def mapped_init(trainer: Trainer, mesh: Mesh) -> Any:
    return jax.jit(_over_candidates(trainer.init, 1, mesh))


@functools.lru_cache(maxsize=32)
def mapped_epoch(trainer: Trainer, mesh: Mesh) -> Any:
    """One epoch of a whole group: a `lax.scan` with no branch on a candidate."""

    def epoch(data: Data, spec: Spec, state: State) -> State:
        return trainer.advance(data, spec, state, trainer.epoch_steps(data))

    return jax.jit(_over_candidates(epoch, 2, mesh), donate_argnums=2)


def _shard(arrays: T, device: Any) -> T:
    def local(array: jax.Array) -> jax.Array:
        return next(shard.data for shard in array.addressable_shards if shard.device == device)

    return jax.tree.map(local, arrays)


def _stack_on_host(members: Sequence[T]) -> T:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *members)


@jax.jit
def _stack(members: Sequence[T]) -> T:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *members)


@jax.jit
def _take(states: State, place: int) -> State:
    return jax.tree.map(lambda leaf: jax.lax.dynamic_index_in_dim(leaf, place, 0, False), states)


@functools.partial(jax.jit, static_argnums=0)
def _exact_model(trainer: Trainer, data: Data, state: State) -> Model:
    with jax.default_matmul_precision("highest"):  # An accelerator's default keeps three digits.
        return trainer.model(data, state)
