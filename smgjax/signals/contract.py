"""The contract of a signal."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from keyword import iskeyword
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout
from smgjax.deadlines import Tick, unhurried
from smgjax.errors import SmgjaxError
from smgjax.metrics.blends import METRIC, NAME
from smgjax.metrics.tree import Depends, Kind, Operator

Arrays = Mapping[str, Any]
"""NumPy arrays and SciPy CSR arrays, by name."""

Settings = Mapping[str, Any]
Scores = NDArray[np.floating]
T = TypeVar("T")

BLOCK_FLOATS = 2**22


class UnfitError(SmgjaxError):
    """A signal cannot be had on this data or on this machine. The message says why."""


@dataclasses.dataclass(frozen=True, eq=False)
class Observed(Holdout):
    """What a signal is fitted on. Nothing is held out in it.

    Attributes:
        tick: A long fit calls it with the share that is done. It raises if the fit cannot end in
            time.
    """

    tick: Tick = unhurried

    @classmethod
    def of(cls, holdout: Holdout, tick: Tick = unhurried) -> "Observed":
        nothing = csr_array(holdout.train.shape, dtype=np.float32)
        return cls(holdout.train, nothing, holdout.events, tick, **holdout.parts())


class Setting(NamedTuple):
    """A setting's default, and the values that tuning steps through, which also bound it."""

    default: Any
    ladder: Sequence[Any]
    tuned: bool = True


MODEL_NAME = Setting(None, ("any",), tuned=False)
"""The setting that names one of the user's models or runs. It takes any word."""

_READS = ("items", "counts", "query", "list", "none")


class Size(NamedTuple):
    """Of the training pairs, and of the users and the items that have one."""

    users: int
    items: int
    pairs: int

    @classmethod
    def of(cls, train: csr_array) -> "Size":
        users, items = (np.count_nonzero(train.sum(axis=axis)) for axis in (1, 0))
        return cls(int(users), int(items), int(train.nnz))


class Cost(NamedTuple):
    """Estimates, by which the cheapest signal goes first and wins a tie.

    Attributes:
        fit: The time of a fit, in dense multiply-adds.
        score: Likewise, that of scoring every item for one history.
        bytes: The memory that a fit takes.
    """

    fit: float = 0.0
    score: float = 0.0
    bytes: float = 0.0

    def in_all(self, size: Size) -> float:
        """The time of a fit, and of ranking for every user."""
        return self.fit + size.users * self.score


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Signal(Operator):
    """A similarity that is computed from the training pairs, and read for any history.

    It is a leaf of the formula language, and is given with the other `operators`.

    Attributes:
        fit: `fit(data, **settings)` gives NumPy or SciPy CSR arrays by name. `data.train` is users
            × items, and `data.events` has the rows behind it, with any times.
        score: `score(arrays, histories)` gives a row of scores for each row of a CSR array of users
            × items. A single row stands for every user, and 0 says that nothing is known.
        embed: In place of `score`: it gives the users' vectors `u`, and `arrays["items"]` is `v`.
        settings: Each one's default, which tuning halves and doubles, or that and a ladder of the
            values to step through.
        starts: From the data to the settings that a search tries first.
        history: What it reads of a user: their `items`, the `counts` of their rows, or `none`.
            With `query`, it gets their `vectors` and a CSR array of their `words`, and with `list`
            the rows of a ranking that was given.
        cosine: Whether its vectors are compared by cosine, where no formula is written, and not by
            their dot product. `arrays["gains"]` is then 1 over each item's length.
        unsuited: Why it cannot rank for that data, if it cannot.
        cost: `cost(size, **settings)`.
    """

    inputs: tuple[Kind, ...] = dataclasses.field(default=(), init=False)
    output: Kind = dataclasses.field(default=Kind.SCALAR, init=False)
    depends: Depends = dataclasses.field(default=Depends.PAIR, init=False)
    apply: None = dataclasses.field(default=None, init=False)
    latex: str = dataclasses.field(default="", init=False)
    constant: bool = dataclasses.field(default=False, init=False)
    expand: None = dataclasses.field(default=None, init=False)
    fit: Callable[..., Arrays]
    score: Callable[[Arrays, Any], Scores] | None = None
    _: dataclasses.KW_ONLY
    embed: Callable[[Arrays, Any], Scores] | None = None
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    starts: Callable[[Holdout], Sequence[Settings]] = lambda data: [{}]
    history: str = "items"
    cosine: bool = False
    unsuited: Callable[[Holdout], str | None] = lambda data: None
    cost: Callable[..., Cost] = lambda size, **settings: Cost(100 * size.pairs, size.items)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.fit) or callable(self.score) == callable(self.embed):
            raise SmgjaxError(f"The signal {self.name} needs `fit`, and `score` or else `embed`.")
        if self.history not in _READS:
            raise SmgjaxError(f"The history of {self.name} must be one of: {', '.join(_READS)}.")
        settings = {name: _to_setting(self, name, x) for name, x in self.settings.items()}
        object.__setattr__(self, "settings", settings)

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: setting.default for name, setting in self.settings.items()}


def _to_setting(signal: Signal, name: str, given: Any) -> Setting:
    if isinstance(given, int | float) and given:
        ladder = {float(f"{given * 2.0**step:.4g}") for step in range(-12, 13)} | {given}
        whole = {int(each) for each in ladder if abs(each) >= 1}
        given = given, sorted(whole if isinstance(given, int) else ladder)
    paired = isinstance(given, tuple) and len(given) in (2, 3) and isinstance(given[1], Collection)
    if not _is_word(name) or not paired or not len(given[1]):
        raise SmgjaxError(
            f"The signal {signal.name} needs, under the lower-case name {name!r}, a number other "
            "than 0 or a default and a ladder, such as (0, [0, 0.5, 1])."
        )
    words = [name, *(each for each in given[1] if isinstance(each, str))]
    if name == METRIC or not all(map(_is_word, words)):
        raise SmgjaxError(
            f"The signal {signal.name} has a setting {name} that a formula could not hold. Its "
            f"name and any words on its ladder must be lower-case, and `{METRIC}` is taken."
        )
    return Setting(given[0], tuple(given[1]), *given[2:])


def _is_word(text: Any) -> bool:
    return isinstance(text, str) and text.isidentifier() and text.islower() and not iskeyword(text)


def decades(first: int, last: int, steps: Sequence[float] = (1, 2, 5)) -> list[float]:
    """A ladder from 10**first to 10**last."""
    values = [float(f"{step}e{power}") for power in range(first, last) for step in steps]
    return [*values, float(f"1e{last}")]


def nearest(ladder: Sequence[float], value: float) -> float:
    """By ratio, among the positive values."""
    value = max(value, 1e-30)
    return min((x for x in ladder if x > 0), key=lambda x: abs(np.log(x / value)))


def named(given: Mapping[str, T], name: str | None) -> T:
    """The user's model or run of that name, or else the first."""
    if name is not None and name not in given:
        raise UnfitError(f"No model or run is named {name}. There are: {', '.join(given)}.")
    return given[name or next(iter(given))]


def each_name(given: Collection[str]) -> list[dict[str, Any]]:
    """Settings for each of the user's models or runs. One that is alone needs no name."""
    return [{NAME: name} for name in given] if len(given) > 1 else [{}]


def needs_history(data: Holdout) -> str | None:
    return "a held-out query has no pairs" if data.by_query else None
