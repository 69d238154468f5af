"""Values as the text of COPY. Ids and words reach the server only so, never inside a statement."""

from collections.abc import Iterable
from typing import Any

NULL = r"\N"

_ESCAPES = str.maketrans({"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"})


def row(*cells: Any) -> str:
    return "\t".join(NULL if each is None else str(each) for each in cells)


def text(value: str) -> str:
    return value.translate(_ESCAPES)


def array(numbers: Any, brackets: Iterable[str] = "{}") -> str:
    """Nine digits give back every float32 exactly."""
    opening, closing = brackets
    form = "%d" if numbers.dtype.kind == "i" else "%.9g"
    return opening + ",".join([form] * len(numbers)) % tuple(numbers.tolist()) + closing


def texts(values: Iterable[str | None]) -> str:
    def quoted(value: str) -> str:
        return '"{}"'.format(value.replace("\\", r"\\").replace('"', r"\""))

    return text(f"{{{','.join('NULL' if each is None else quoted(each) for each in values)}}}")
