"""`smgjax search` as a user runs it."""

from pathlib import Path
from typing import Any

import smgjax
from experiments.core.running import open_dataset


def search(data: str, out: Path, settings: dict[str, Any]) -> dict[str, Any]:
    found = smgjax.search(open_dataset(data, None), out=out, **settings).to_dict()
    return {"settings": settings, "result": found | {"out": out.name}}
