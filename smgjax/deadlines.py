"""When a command began, and stopping long work between its steps."""

import contextvars
import time
from collections.abc import Callable

LAUNCH: contextvars.ContextVar[float] = contextvars.ContextVar("launch")
"""When the command line was given, by `time.monotonic`. Its imports then count in a budget."""

Tick = Callable[[float], None]
"""Called between steps with the share of the work that is done. It raises if work must stop."""

_SECONDS_TO_TELL = 1.0


class DeadlineError(Exception):
    """Unwinds work that cannot end in time, or whose result is no longer wanted."""


def unhurried(done: float) -> None:
    """The `Tick` of work with no deadline."""


def ticking(deadline: float) -> Tick:
    """Stops work at a `time.monotonic` deadline, or once its pace shows that it would pass it.

    The pace is taken from the first share above 0 on, since what is before may have compiled.
    """
    first: list[tuple[float, float]] = []

    def tick(done: float) -> None:
        now, needed = time.monotonic(), 0.0
        if done and not first:
            first.append((now, done))
        if first and done > first[0][1] and now - first[0][0] > _SECONDS_TO_TELL:
            needed = (now - first[0][0]) * (1 - done) / (done - first[0][1])
        if done < 1 and now + needed > deadline:
            raise DeadlineError

    return tick
