"""`smgjax search --method=race` as a user runs it."""

from pathlib import Path
from typing import Any

import smgjax
from experiments.core.sources import source


def search(data: str, out: Path, settings: dict[str, Any]) -> dict[str, Any]:
    found = smgjax.search(source(data), out=out, method="race", **settings).to_dict()
    return {"settings": settings, "result": found | {"out": out.name}}
