"""Texts to vectors by a sentence-transformers model. Each text is encoded once, and then cached."""

import contextlib
import hashlib
import importlib.util
import json
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from smgjax.cache import cache_folder
from smgjax.datasets.retrieval.pools import Floats
from smgjax.errors import SmgjaxError
from smgjax.inputs import TextModel
from smgjax.settings import to_path

_TEXTS_AT_ONCE = 256


@contextlib.contextmanager
def using(model: str, errors: Any = (OSError, ValueError)) -> Iterator[None]:
    """Turns a missing package or model into a message."""
    if importlib.util.find_spec("sentence_transformers") is None:
        raise SmgjaxError("--text_model needs sentence-transformers: pip install 'smgjax[text]'.")
    try:
        yield
    except errors as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise SmgjaxError(f"--text_model={model} cannot be loaded: {cause}") from None


def encode(model: TextModel, texts: Sequence[str], *, queries: bool) -> Floats:
    """An interrupted call keeps what it has encoded."""
    identity, prompt = _identity(model.name), model.prompt(queries=queries)
    prompts = [] if prompt is None else [prompt]
    keys = [_key(identity, queries, text, *prompts) for text in texts]
    with _cache() as db:

        def find(key: bytes) -> tuple[bytes] | None:
            return db.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone()

        new = {key: text for key, text in zip(keys, texts, strict=True) if not find(key)}
        waiting = sorted(new, key=lambda key: len(new[key]))  # Like lengths pad the least.
        firsts = range(0, len(waiting), _TEXTS_AT_ONCE)
        for first in tqdm(firsts, "Encoding", disable=None, leave=False):
            block = waiting[first : first + _TEXTS_AT_ONCE]
            with using(model.name):
                own = [new[key] for key in block]
                vectors = model.embed(own, queries=queries, version=tuple(identity))
                prompted = model.registers_prompts(tuple(identity))
            with db:
                rows = zip(block, map(np.ndarray.tobytes, vectors), strict=True)
                db.executemany("REPLACE INTO vectors VALUES (?, ?)", rows)
                db.execute("REPLACE INTO models VALUES (?, ?)", [_key(identity), prompted])
        return np.stack([np.frombuffer(row[0], np.float32) for row in map(find, keys) if row])


def prompt_notices(model: TextModel) -> list[str]:
    """The cache says if a model has prompts of its own, so that it need not be loaded for this."""
    if model.query_prompt is not None or model.document_prompt is not None:
        return []
    with _cache() as db:
        asked = "SELECT prompted FROM models WHERE key = ?"
        known = db.execute(asked, [_key(_identity(model.name))]).fetchone()
    if known and known[0]:
        return []
    return [
        f"{model.name} {'registers no' if known else 'is given no'} prompts. If it was trained "
        "with some, as E5 was with 'query: ' and 'passage: ', give --query_prompt and "
        "--document_prompt. --query_prompt='' says that it takes none."
    ]


@contextlib.contextmanager
def _cache() -> Iterator[sqlite3.Connection]:
    place = cache_folder("vectors")
    try:
        place.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(place / "vectors.sqlite", timeout=60)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS vectors (key PRIMARY KEY, vector)")
            db.execute("CREATE TABLE IF NOT EXISTS models (key PRIMARY KEY, prompted)")
            yield db
    except (OSError, sqlite3.Error) as error:
        raise SmgjaxError(
            f"Cannot keep vectors in {place}: {error}. $SMGJAX_CACHE names another folder."
        ) from None


def _key(*parts: object) -> bytes:
    return hashlib.sha256(json.dumps(parts).encode()).digest()


def _identity(model: str) -> list[str]:
    """A model in a folder is known by its files, so that retraining it there is noticed."""
    if not (folder := to_path(model, "--text_model")).is_dir():
        return [model]
    digests = []
    for path in sorted(each for each in folder.rglob("*") if each.is_file()):
        with path.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digests
