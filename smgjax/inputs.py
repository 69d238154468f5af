"""From a text, a history or a user's features to what a trained model reads.

Exports carry a copy of this file, so it imports nothing of smgjax's, and no JAX.
"""

import collections
import dataclasses
import functools
import itertools
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "?")
"""How a table spells a number that it does not have."""

UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e80-\u0eff"  # Thai and Lao
    "\u1000-\u1049\u1050-\u109f\u1780-\u17d3"  # Burmese and Khmer
    "\u3005\u3041-\u30fa\u30fc-\u30ff\uff66-\uff9f"  # Kana
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
    "\uac00-\ud7a3"  # Hangul, which joins particles to their words.
)
INDIC = "\u0900-\u0963\u0966-\u0dff"  # Python takes their vowel signs for the end of a word.
OTHER_SCRIPTS = f"[{UNSPACED}{INDIC}]"


def _spaced(text: str) -> str:
    """With each run of a script that has no spaces cut into its characters and their pairs.

    Full-width and half-width forms become the usual ones.
    """

    def cut(run: re.Match[str]) -> str:
        return " ".join(["", *run[0], *map("".join, itertools.pairwise(run[0])), ""])

    return re.sub(f"[{UNSPACED}]+", cut, unicodedata.normalize("NFKC", text))


def words_of(text: str, any_script: bool = False) -> list[str]:
    if any_script:
        return re.findall(rf"[\w{UNSPACED}{INDIC}]+", _spaced(text).casefold())
    return re.findall(r"\w+", text.casefold())


def tokens(
    texts: Sequence[str], kind: str, language: str, any_script: bool = False
) -> Iterator[list[str]]:
    """`words` are stemmed, without stop words. `trigraphs` of cat are #ca, cat and at#.

    Unless `any_script` is set, a word is a run of letters and digits.
    """
    if kind == "trigraphs":
        marked = ([f"#{word}#" for word in words_of(each, any_script)] for each in texts)
        return ([w[i : i + 3] for w in words for i in range(len(w) - 2)] for words in marked)
    import bm25s
    import Stemmer

    stemmer = None if language == "none" else Stemmer.Stemmer(language)
    rules = {"stopwords": stemmer and language, "stemmer": stemmer}
    if any_script:
        texts = list(map(_spaced, texts))
        rules["token_pattern"] = rf"[{UNSPACED}]+|[\w{INDIC}]{{2,}}"
    return iter(bm25s.tokenize(list(texts), return_ids=False, show_progress=False, **rules))


def to_matrix(rows: Iterable[Mapping[int, float]], width: int) -> sparse.csr_array:
    columns, values, starts = [np.zeros(0, np.int32)], [np.zeros(0, np.float32)], [0]
    for row in rows:
        columns.append(np.fromiter(row, np.int32))
        values.append(np.fromiter(row.values(), np.float32))
        starts.append(starts[-1] + len(row))
    arrays = np.concatenate(values), np.concatenate(columns), starts
    return sparse.csr_array(arrays, shape=(len(starts) - 1, width)).sorted_indices()


def run_values(scores: Mapping[str, float], places: Mapping[str, int]) -> dict[int, float]:
    """One query's scores from another engine, from 0.01 to 1.01. What it did not rank has 0."""
    known = {places[name]: float(score) for name, score in scores.items() if name in places}
    least, most = min(known.values(), default=0), max(known.values(), default=0)
    return {place: 0.01 + (x - least) / (most - least or 1) for place, x in known.items()}


def unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    lengths = np.sqrt(matrix.power(2).sum(axis=1))
    scaled = matrix.astype(np.float32)
    scaled.data /= np.repeat(lengths, np.diff(matrix.indptr))
    return scaled


@dataclasses.dataclass(frozen=True, eq=False)
class Vocabulary:
    """Terms, and the inverse document frequency of each."""

    kind: str
    language: str
    terms: Sequence[str]
    rarity: Sequence[float]
    any_script: bool = False

    @functools.cached_property
    def places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.terms)}

    def counts(self, texts: Sequence[str]) -> sparse.csr_array:
        known, lists = self.places, tokens(texts, self.kind, self.language, self.any_script)
        rows = (collections.Counter(known[t] for t in each if t in known) for each in lists)
        return to_matrix(rows, len(self.terms))

    def bags(self, texts: Sequence[str]) -> sparse.csr_array:
        """Rows of (1 + log count) × rarity, of length 1."""
        counts = self.counts(texts)
        counts.data = (1 + np.log(counts.data)) * np.asarray(self.rarity)[counts.indices]
        return unit_rows(counts)


@dataclasses.dataclass(frozen=True, eq=False)
class Schema:
    """Features as columns: one for each number, standardised, and one for each category.

    Attributes:
        numbers: A feature's column, mean and deviation.
        categories: A feature's column for each of its values. A cell may hold several, as `a|b`.
    """

    numbers: Mapping[str, Sequence[Any]]
    categories: Mapping[str, Mapping[str, int]]

    @property
    def width(self) -> int:
        return len(self.numbers) + sum(map(len, self.categories.values()))

    def encode(self, features: Mapping[str, Any]) -> dict[int, float]:
        """What is empty, and a category that was never seen, count as unknown."""
        row = {}
        for name, value in features.items():
            if name not in self.numbers and name not in self.categories:
                known = ", ".join([*self.numbers, *self.categories])
                raise ValueError(f"The model has no feature {name!r}. It has: {known}.")
            if not (text := "" if value is None else str(value).strip()):
                continue
            if name in self.numbers:
                if text.casefold() in MISSING:
                    continue
                column, mean, deviation = self.numbers[name]
                if not np.isfinite(number := to_number(text)):
                    raise ValueError(f"The feature {name} takes a number, not {text!r}.")
                row[column] = (number - mean) / deviation
            else:
                columns = (self.categories[name].get(each) for each in labels(text))
                row |= {column: 1.0 for column in columns if column is not None}
        return row


def labels(cell: str) -> list[str]:
    return [each.strip().casefold() for each in cell.split("|") if each.strip()]


def to_number(cell: str) -> float:
    """NaN if the text is not a number."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


class Tower(NamedTuple):
    """A network from a sparse row x to the vector tanh(x · first) · kernel + bias."""

    first: Any
    kernel: Any
    bias: Any


@functools.lru_cache(maxsize=8)
def _sentence_model(name: str, version: object) -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(os.path.expanduser(name))  # noqa: PTH111


class TextModel(NamedTuple):
    """A sentence-transformers model, and what it reads before a text. None is its own prompt.

    Its methods load the model again when their `version` changes.
    """

    name: str
    query_prompt: str | None = None
    document_prompt: str | None = None

    def prompt(self, *, queries: bool) -> str | None:
        return self.query_prompt if queries else self.document_prompt

    def embed(self, texts: Sequence[str], *, queries: bool, version: object = None) -> np.ndarray:
        model, prompt = _sentence_model(self.name, version), self.prompt(queries=queries)
        encode = model.encode_query if queries else model.encode_document
        return np.asarray(encode(list(texts), prompt=prompt, show_progress_bar=False), np.float32)

    def registers_prompts(self, version: object = None) -> bool:
        return any(_sentence_model(self.name, version).prompts.values())


@dataclasses.dataclass(frozen=True, eq=False)
class Inputs:
    """What a model needs for a query or a user that it was not trained on. Each part is optional.

    Attributes:
        towers: The network for queries or users, and any for documents.
        binary: Whether a tower's output is cut to ±1.
        vocabulary: What the towers read, unless they read a history and any `schema` of features.
        words: BM25's terms. `postings` is those terms × documents, and `asked` is the known
            queries × those terms.
        pool: If not 0, a formula reranks this many of the top by cosine, and as many by BM25.
        text_models: For a blend, the fields of each embedding model's `TextModel`, by its name.
    """

    towers: Sequence[Tower] = ()
    binary: bool = False
    vocabulary: Vocabulary | None = None
    schema: Schema | None = None
    text_model: str | None = None
    words: Vocabulary | None = None
    postings: Any = None
    asked: Any = None
    pool: int = 0
    query_prompt: str | None = None
    document_prompt: str | None = None
    text_models: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)

    def of_texts(self, texts: Sequence[str], *, queries: bool = True) -> np.ndarray:
        if self.vocabulary is not None:
            return self._through(self.towers[not queries], self.vocabulary.bags(texts))
        if self.text_model is None:
            raise ValueError("This model was trained on vectors, and has no way to encode a text.")
        model = TextModel(self.text_model, self.query_prompt, self.document_prompt)
        return model.embed(texts, queries=queries)

    def of_query(self, text: str, model: str) -> np.ndarray:
        return TextModel(*self.text_models[model]).embed([text], queries=True)[0]

    of_run = staticmethod(run_values)

    def of_history(self, items: Sequence[int], features: Mapping[str, Any]) -> np.ndarray:
        if not self.towers or self.vocabulary is not None:
            raise ValueError("Only a dnn, autoencoder or vae on a log reads a new user's history.")
        if features and self.schema is None:
            raise ValueError("This model was trained without features.")
        width, row = len(self.towers[0].first), dict.fromkeys(items, max(len(items), 1) ** -0.5)
        if self.schema is not None:
            first = width - self.schema.width
            row |= {first + place: x for place, x in self.schema.encode(features).items()}
        return self._through(self.towers[0], to_matrix([row], width))

    def _through(self, tower: Tower, rows: sparse.csr_array) -> np.ndarray:
        vectors = np.tanh(rows @ tower.first) @ tower.kernel + tower.bias
        return (np.where(vectors > 0, 1, -1) if self.binary else vectors).astype(np.float32)

    def to_arrays(self) -> dict[str, Any]:
        facts: dict[str, Any] = {name: getattr(self, name) for name in _PLAIN}
        for name in _DESCRIBED:
            facts[name] = getattr(self, name) and dataclasses.asdict(getattr(self, name))
        arrays = {
            f"tower_{side}_{name}": array
            for side, tower in enumerate(self.towers)
            for name, array in tower._asdict().items()
        }
        for name in _SPARSE if self.words else ():
            arrays |= {f"{name}_{part}": getattr(getattr(self, name), part) for part in _PARTS}
        return arrays | {"inputs": np.frombuffer(json.dumps(facts).encode(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Inputs":
        facts = json.loads(arrays["inputs"].tobytes())
        facts |= {name: facts[name] and kind(**facts[name]) for name, kind in _DESCRIBED.items()}
        for name in _SPARSE if facts["words"] else ():
            *parts, shape = (arrays[f"{name}_{part}"] for part in _PARTS)
            facts[name] = sparse.csr_array(tuple(parts), shape=tuple(shape))
        sides = [side for side in (0, 1) if f"tower_{side}_first" in arrays]
        towers = [Tower(*(arrays[f"tower_{s}_{name}"] for name in Tower._fields)) for s in sides]
        return cls(towers, **facts)


_PLAIN = ("binary", "text_model", "pool", "query_prompt", "document_prompt", "text_models")
_DESCRIBED: dict[str, Any] = {"vocabulary": Vocabulary, "schema": Schema, "words": Vocabulary}
_SPARSE, _PARTS = ("postings", "asked"), ("data", "indices", "indptr", "shape")
