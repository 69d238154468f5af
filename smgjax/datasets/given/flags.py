"""Which of the repeated flags belong to one model, and what each model is called."""

import keyword
import numbers
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from smgjax.datasets.config import DataConfig
from smgjax.errors import SmgjaxError

_SUFFIXES = re.compile(r"(\.(npy|npz|run|trec|txt|tsv|gz))+$")
_FILLERS = {"item", "items", "document", "documents", "docs", "corpus"}
_FILLERS |= {"vectors", "embeddings", "factors"}


class Side(NamedTuple):
    """One flag's vectors. `shared_ids` serve if the vectors come with none."""

    role: str
    vectors: Any
    ids: Any = None
    shared_ids: Any = None


class ModelFlags(NamedTuple):
    """A model has vectors of items, perhaps with those of users, or a text model, or both."""

    users: Side | None
    items: Side | None
    text_model: tuple[str, str | None, str | None] | None = None


def each_of(given: Any) -> list[Any]:
    """The values of a flag that may be repeated. A list of rows is one value."""
    if isinstance(given, list | tuple) and given:
        several = _is_source if isinstance(given, list) else _is_path
        if all(map(several, given)):
            return list(given)
    return [] if given is None else [given]


def of_a_log(config: DataConfig) -> dict[str, ModelFlags]:
    """The n-th --user_vectors goes with the n-th --item_vectors."""
    users, items = _sides("user", config), _sides("item", config)
    if len(users) > len(items):
        raise SmgjaxError("Each --user_vectors needs the --item_vectors of the same model.")
    return _named([ModelFlags(_nth(users, n), own) for n, own in enumerate(items)])


def of_queries(config: DataConfig) -> dict[str, ModelFlags]:
    """The n-th --text_model made the n-th vectors, if there are so many."""
    queries, documents = _sides("query", config), _sides("document", config)
    if len(queries) != len(documents):
        raise SmgjaxError("--query_vectors and --document_vectors go together.")
    names = [os.fspath(each) for each in each_of(config.text_model)]
    prompts = (_prompts(f"{side}_prompt", config, len(names)) for side in ("query", "document"))
    texts = [each if each[0] else None for each in zip(names, *prompts, strict=True)]
    count = max(len(documents), len(texts))
    found = [ModelFlags(_nth(queries, n), _nth(documents, n), _nth(texts, n)) for n in range(count)]
    once = (
        x
        for n, x in enumerate(found)
        if x.items or (x.text_model and x.text_model not in texts[:n])
    )
    return _named(list(once))


def names_of(sources: Sequence[Any], kind: str) -> list[str]:
    """A word for each, from the name of its file or else of that file's folder."""
    names: list[str] = []
    for number, source in enumerate(sources, 1):
        path = Path(source).absolute() if _is_path(source) else None
        word = path and (_word(path.name) or _word(path.parent.name))
        word = word or f"{kind}_{number}"
        word = f"{kind}_{word}" if word[0].isdigit() or keyword.iskeyword(word) else word
        while word in names:
            word = f"{word}_{number}"
        names.append(word)
    return names


def _word(name: str) -> str:
    words = re.findall("[a-z0-9]+", _SUFFIXES.sub("", name.lower()))
    return "_".join(each for each in words if each not in _FILLERS)


def _named(models: list[ModelFlags]) -> dict[str, ModelFlags]:
    sources = [x.items.vectors if x.items else x.text_model and x.text_model[0] for x in models]
    return dict(zip(names_of(sources, "model"), models, strict=True))


def _sides(role: str, config: DataConfig) -> list[Side]:
    vectors, ids = each_of(getattr(config, f"{role}_vectors")), getattr(config, f"{role}_ids")
    if len(vectors) == 1:
        return [Side(role, vectors[0], ids)]
    if not vectors and ids is not None and role in ("user", "item"):
        raise SmgjaxError(f"--{role}_ids is for --{role}_vectors.")
    if not (vectors and isinstance(ids, list) and all(map(_holds_ids, ids))):
        return [Side(role, each, shared_ids=ids) for each in vectors]
    if len(ids) != len(vectors):
        raise SmgjaxError(f"Give --{role}_ids once, or once for each --{role}_vectors.")
    return [Side(role, *pair) for pair in zip(vectors, ids, strict=True)]


def _prompts(flag: str, config: DataConfig, models: int) -> list[str | None]:
    prompts = each_of(getattr(config, flag))
    if prompts and not models:
        raise SmgjaxError("--query_prompt and --document_prompt are for a --text_model.")
    if prompts and len(prompts) != models:
        raise SmgjaxError(
            f"Give a --{flag} for each --text_model, in their order, and --{flag}='' for one that "
            f"takes none. There are {len(prompts)} for {models}."
        )
    return prompts or [None] * models


def _nth(values: Sequence[Any], place: int) -> Any:
    return values[place] if place < len(values) else None


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _is_source(given: Any) -> bool:
    if isinstance(given, tuple):
        return len(given) == 2 and not isinstance(given[0], numbers.Number)
    return _is_path(given) or isinstance(given, Mapping) or getattr(given, "ndim", 0) == 2


def _holds_ids(given: Any) -> bool:
    return os.path.isfile(given) if _is_path(given) else hasattr(given, "__len__")  # noqa: PTH113
