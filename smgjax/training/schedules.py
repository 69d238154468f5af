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
from smgjax.ranking.full import Model
from smgjax.training.trainer import Data, Spec, State, Trainer

T = TypeVar("T")

_AXIS = "candidates"
_STEPS_IN_A_CALL = 256
"""A call cannot be interrupted, so calls are kept short."""
RANKINGS_ON_A_DEVICE = 2
"""While the host prepares or measures one ranking, the device works on another."""


class StoppedError(Exception):
    """Unwinds a worker whose result is no longer wanted."""


class Group(NamedTuple):
    """Candidates that advance together."""

    trainer: Trainer
    data: Data
    spec: Spec
    state: State


class Schedule(Protocol):
    @property
    def group_size(self) -> int: ...

    def map(self, tasks: Sequence[Callable[[threading.Event], T]]) -> Iterator[T]:
        """Runs tasks, each of which trains a group until the event is set."""

    def each(self, function: Callable[[int], T], indices: Sequence[int]) -> list[T]:
        """Applies a function, which waits for the device, to those members of a group."""

    def start(
        self, trainer: Trainer, data: Data, specs: Sequence[Spec], states: Sequence[State] | None
    ) -> Group: ...

    def advance(self, group: Group, epochs: int, stop: threading.Event) -> Group: ...

    def model(self, group: Group, index: int) -> Model: ...

    def state(self, group: Group, index: int) -> State: ...


_init = jax.jit(Trainer.init, static_argnums=0)
_advance = jax.jit(Trainer.advance, static_argnums=0, donate_argnums=3)
_model = jax.jit(Trainer.model, static_argnums=0)


@dataclasses.dataclass(frozen=True)
class Cores:
    """A thread for each candidate in flight. Cores that are left idle help the kernels."""

    workers: int
    cores: int
    native: bool
    group_size = 1

    def map(self, tasks: Sequence[Callable[[threading.Event], T]]) -> Iterator[T]:
        stop = threading.Event()
        with concurrent.futures.ThreadPoolExecutor(self.workers) as pool:
            try:
                self._share_cores(len(tasks))
                futures = concurrent.futures.as_completed(
                    [pool.submit(each, stop) for each in tasks]
                )
                for done, future in enumerate(futures, 1):
                    self._share_cores(len(tasks) - done)
                    yield future.result()
            finally:
                stop.set()
                pool.shutdown(cancel_futures=True)

    def each(self, function: Callable[[int], T], indices: Sequence[int]) -> list[T]:
        return list(map(function, indices))

    def _share_cores(self, tasks: int) -> None:
        if self.native:
            build.set_spare_threads(max(0, self.cores // max(1, min(tasks, self.workers)) - 1))

    def start(
        self, trainer: Trainer, data: Data, specs: Sequence[Spec], states: Sequence[State] | None
    ) -> Group:
        (spec,) = specs
        # Advancing consumes a state, and the caller may want theirs again.
        state = jax.device_put(states[0], may_alias=False) if states else _init(trainer, data, spec)
        return Group(trainer, data, spec, state)

    def advance(self, group: Group, epochs: int, stop: threading.Event) -> Group:
        trainer, data, spec, state = group
        steps = epochs * trainer.epoch_steps(data)
        for done in range(0, steps, _STEPS_IN_A_CALL):
            if stop.is_set():
                raise StoppedError
            state = _advance(trainer, data, spec, state, min(_STEPS_IN_A_CALL, steps - done))
            jax.block_until_ready(state)
        return group._replace(state=state)

    def model(self, group: Group, index: int) -> Model:
        return _model(group.trainer, group.data, group.state)

    def state(self, group: Group, index: int) -> State:
        return group.state


@dataclasses.dataclass(frozen=True)
class Devices:
    """`jit` over `shard_map` over `vmap`. Short groups are padded, so one program serves all.

    Members are dealt to the devices in turn, so that neighbours are ranked at the same time.
    """

    devices: tuple[Any, ...]
    per_device: int

    @property
    def group_size(self) -> int:
        return len(self.devices) * self.per_device

    @property
    def mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (_AXIS,), axis_types=(AxisType.Auto,))

    def map(self, tasks: Sequence[Callable[[threading.Event], T]]) -> Iterator[T]:
        return (task(threading.Event()) for task in tasks)

    def each(self, function: Callable[[int], T], indices: Sequence[int]) -> list[T]:
        threads = RANKINGS_ON_A_DEVICE * len(self.devices)
        with concurrent.futures.ThreadPoolExecutor(threads) as pool:
            return list(pool.map(function, indices))

    def start(
        self, trainer: Trainer, data: Data, specs: Sequence[Spec], states: Sequence[State] | None
    ) -> Group:
        data = jax.device_put(data, NamedSharding(self.mesh, PartitionSpec()))
        spec = self._stack(specs)
        state = self._stack(states) if states else mapped_init(trainer, self.mesh)(data, spec)
        return Group(trainer, data, spec, state)

    def _stack(self, members: Sequence[T]) -> T:
        padded = [*members, *[members[0]] * (self.group_size - len(members))]
        count = len(self.devices)
        dealt = [member for device in range(count) for member in padded[device::count]]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *dealt)
        return jax.device_put(stacked, NamedSharding(self.mesh, PartitionSpec(_AXIS)))

    def advance(self, group: Group, epochs: int, stop: threading.Event) -> Group:
        epoch, state = mapped_epoch(group.trainer, self.mesh), group.state
        for _ in range(epochs):  # Each call is queued without waiting for the one before it.
            state = epoch(group.data, group.spec, state)
        return group._replace(state=state)

    def model(self, group: Group, index: int) -> Model:
        """The model, on the device that trained it, so that each device ranks its own."""
        place, device = divmod(index, len(self.devices))
        data, state = _shard((group.data, group.state), self.devices[device])
        return _member_model(group.trainer, data, state, place)

    def state(self, group: Group, index: int) -> State:
        place, device = divmod(index, len(self.devices))
        return jax.device_get(_member(_shard(group.state, self.devices[device]), place))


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
    """One epoch of a whole group: a `lax.scan` with no branch and no visit to the host."""

    def epoch(data: Data, spec: Spec, state: State) -> State:
        return trainer.advance(data, spec, state, trainer.epoch_steps(data))

    return jax.jit(_over_candidates(epoch, 2, mesh), donate_argnums=2)


def _shard(arrays: T, device: Any) -> T:
    def local(array: jax.Array) -> jax.Array:
        return next(shard.data for shard in array.addressable_shards if shard.device == device)

    return jax.tree.map(local, arrays)


@jax.jit
def _member(states: State, place: int) -> State:
    return jax.tree.map(lambda leaf: jnp.take(leaf, place, axis=0), states)


@functools.partial(jax.jit, static_argnums=0)
def _member_model(trainer: Trainer, data: Data, states: State, place: int) -> Model:
    with jax.default_matmul_precision("highest"):  # An accelerator's default keeps three digits.
        return trainer.model(data, _member(states, place))
