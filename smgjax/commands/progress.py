"""Notices and a progress bar, on stderr."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

_COUNTED = "{desc} |{bar:12}| {elapsed} gone, {remaining} left{postfix}"
_OPEN_ENDED = "{desc}: {elapsed} gone{postfix}"


@dataclasses.dataclass
class Progress:
    """Keeps the notices, and a sentence on the best so far.

    Attributes:
        shown: Whether the steps of the work are written.
        warns: Whether the notices are written, even if the steps are not.
    """

    shown: bool
    notices: list[str] = dataclasses.field(default_factory=list)
    warns: bool = False
    best: str = ""
    _bar: Any = None
    _trainings: int = 0

    def say(self, text: str) -> None:
        if self.shown:
            tqdm.write(text, file=sys.stderr)

    def notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
            if self.shown or self.warns:
                tqdm.write(f"Notice: {text}", file=sys.stderr)

    @contextlib.contextmanager
    def stage(self, title: str, steps: int | None = None) -> Iterator[None]:
        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._trainings = 0
        with tqdm(
            desc=title,
            total=steps,
            bar_format=_COUNTED if steps else _OPEN_ENDED,
            disable=not self.shown,
            dynamic_ncols=sys.stderr.isatty(),
            mininterval=0.2 if watched else 10,
            miniters=0,
            smoothing=0,  # A moving average would count only the time since the last training.
        ) as self._bar:
            yield
        self._bar = None

    def reach(self, title: str, steps: float) -> None:
        self._bar.set_description_str(title, refresh=False)
        self._bar.update(min(steps, self._bar.total) - self._bar.n)

    def trained(self) -> None:
        if self._bar is not None:
            self._trainings += 1
            self._bar.set_postfix_str(f"{self._trainings:,} trainings", refresh=False)
            self._bar.update(0)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
