"""Frozen dataclasses as JSON."""

import dataclasses
import os
from typing import Any, Self

import cattrs

from smgjax.runs import files
from smgjax.settings import to_path

RESULT = "result.json"

_CONVERTER = cattrs.Converter()  # It generates code for each class that it meets, and keeps it.
_CONVERTER.register_structure_hook(str | int | float, lambda value, _: value)


class Record:
    """Base of the results: a frozen dataclass that goes to JSON and back."""

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)  # type: ignore[call-overload]

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        return _CONVERTER.structure(content, cls)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """From a run folder's `result.json`, or from the file that is named."""
        path = to_path(path, "RUN")
        path = path / RESULT if path.is_dir() else path
        content = files.read_json(path)
        with files.reading(path):
            return cls.from_dict(content)
