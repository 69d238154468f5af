"""Notices and a progress bar, on stderr."""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

_COUNTED = "{desc} |{bar:12}| {elapsed} gone, {remaining} left{postfix}"
_CLEAR_GAIN = 1.01
_OPEN_ENDED = "{desc}: {elapsed} gone{postfix}"


@dataclasses.dataclass
class Progress:
    """Keeps the notices, and a sentence on the best so far.

    Attributes:
        shown: Whether the steps of the work are written.
        warns: Whether the notices are written, even if the steps are not.
        quiet_for: The seconds for which a stage is not shown, where many are short.
        end: When a time budget is spent, by `time.monotonic`.
    """

    shown: bool
    notices: list[str] = dataclasses.field(default_factory=list)
    warns: bool = False
    best: str = ""
    quiet_for: float = 0.0
    end: float | None = None
    _fitness: float = 0.0
    _said: float = 0.0
    _due: float = 0.0
    _bar: Any = None
    _trainings: int = 0

    def say(self, text: str) -> None:
        if self.shown:
            self._write(text)

    def _write(self, line: str) -> None:
        """`tqdm.write` would draw a bar that is not due yet."""
        if self.quiet_for and not getattr(self._bar, "last_print_t", 0) > self._due:
            print(line, file=sys.stderr, flush=True)
        else:
            tqdm.write(line, file=sys.stderr)

    def notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
            if self.shown or self.warns:
                self._write(f"Notice: {text}")

    @contextlib.contextmanager
    def stage(self, title: str, steps: int | None = None) -> Iterator[None]:
        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._trainings, self._due = 0, time.time() + self.quiet_for
        with tqdm(
            desc=title,
            total=steps,
            bar_format=_COUNTED if steps else _OPEN_ENDED,
            disable=not self.shown,
            dynamic_ncols=sys.stderr.isatty(),
            mininterval=0.2 if watched else 10,
            delay=self.quiet_for,
            miniters=0,
            smoothing=0,  # A moving average would count only the time since the last training.
        ) as self._bar:
            yield
        self._bar = None

    def reach(self, title: str, steps: float) -> None:
        self._bar.set_description_str(f"{title}, best {self._fitness:.4f}", refresh=False)
        self._bar.update(min(steps, self._bar.total or 0) - self._bar.n)

    def lead(self, name: str, fitness: float, *, aloud: bool = False) -> None:
        """Notes what is the best so far, on validation. A clear gain may be said `aloud`."""
        if aloud and fitness > _CLEAR_GAIN * self._said:
            self.say(f"Best so far, with {fitness:.4f} on validation: {name}")
            self._said = fitness
        self.best = f"The best so far is {name}, with fitness {fitness:.4f}. "
        self._fitness = fitness

    def trained(self, count: int = 1, noun: str = "training") -> None:
        if self._bar is not None and self.shown:
            self._trainings += count
            parts = [f"{self._trainings:,} {noun}" + "s" * (self._trainings > 1)]
            if self.best and "best" not in self._bar.desc:
                parts.append(f"best {self._fitness:.4f}")
            if self.end is not None:
                parts.append(f"{tqdm.format_interval(max(0, self.end - time.monotonic()))} left")
            self._bar.set_postfix_str(", ".join(parts), refresh=False)
            self._bar.update(0)
