"""Files with a record on each line: texts by id, lists of ids, and TREC runs."""

import collections
import csv
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from smgjax.datasets import limits
from smgjax.datasets.columns import plain
from smgjax.datasets.files import Entry
from smgjax.datasets.lines import numbered_lines
from smgjax.errors import SmgjaxError
from smgjax.inputs import to_number

_ID_KEYS = ("id", "qid", "queryid", "topicid", "docid", "documentid", "docno", "corpusid", "pid")
_TEXT_KEYS = ("title", "abstract", "text", "body", "content", "contents", "query", "question")


def read_texts(source: Entry | Mapping[Any, Any], encoding: str) -> dict[str, str]:
    """From JSON lines as BEIR has them, or from a table whose first column is the id."""
    if isinstance(source, Mapping):
        return {str(key): _given_text(key, text) for key, text in source.items()}
    texts: dict[str, str] = {}
    for number, name, text in _records(source, encoding):
        if texts.setdefault(name, text) != text:
            raise SmgjaxError(f"Line {number} of {source.name} gives {name!r} a second text.")
    if not texts:
        raise SmgjaxError(f"{source.name} has no texts.")
    return texts


def _given_text(name: Any, given: Any) -> str:
    """A text, or a record as BEIR's own loader gives it."""
    if isinstance(given, str):
        return given
    if isinstance(given, Mapping) and (parts := _texts(_plain_keys(given))):
        return " ".join(parts).strip()
    raise SmgjaxError(
        f"The text of {name!r} must be a string, or a dict with a `text`, not {given!r:.60}."
    )


def _plain_keys(record: Mapping[Any, Any]) -> dict[str, Any]:
    return {plain(str(key)): value for key, value in record.items()}


def _texts(record: Mapping[str, Any]) -> list[str]:
    return [str(record[key] or "") for key in _TEXT_KEYS if key in record]


def _records(entry: Entry, encoding: str) -> Iterator[tuple[int, str, str]]:
    lines = numbered_lines(entry, encoding)
    if ".csv" in entry.name.lower():
        rows: Iterable[tuple[int, Sequence[str]]] = _csv_rows(entry.name, list(lines))
    else:
        rows = ((number, _cells(entry.name, number, line)) for number, line in lines)
    for place, (number, (name, *parts)) in enumerate(rows):
        if not parts or not name.strip():
            raise SmgjaxError(
                f"Line {number} of {entry.name} needs an id and a text: as JSON with `_id` and "
                "`text`, or with a tab between them."
            )
        if place or plain(name) not in _ID_KEYS:
            yield number, name.strip(), " ".join(parts).strip()


def _cells(name: str, number: int, line: str) -> list[str]:
    if not line.lstrip().startswith("{"):
        return line.split("\t")
    try:
        record = _plain_keys(json.loads(line))
    except (ValueError, RecursionError) as error:
        raise SmgjaxError(f"Line {number} of {name} is not JSON: {error}.") from None
    own = next((record[key] for key in _ID_KEYS if record.get(key) is not None), "")
    return [str(own), *_texts(record)]


def _csv_rows(name: str, lines: Sequence[tuple[int, str]]) -> Iterator[tuple[int, list[str]]]:
    first = lines[0][1] if lines else ""
    separator = next((each for each in first if each in ",;\t|"), ",")
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_LENGTH))
    reader = csv.reader((line + "\n" for _, line in lines), delimiter=separator, strict=True)
    try:
        yield from ((lines[reader.line_num - 1][0], row) for row in reader if any(row))
    except csv.Error as error:
        raise SmgjaxError(f"Line {lines[reader.line_num - 1][0]} of {name}: {error}.") from None


def read_run(entry: Entry, encoding: str) -> dict[str, list[str]]:
    """Each query's documents, the highest score first."""
    scored = collections.defaultdict(list)
    for number, line in numbered_lines(entry, encoding):
        cells = line.split()
        if len(cells) != 6 or not math.isfinite(score := to_number(cells[4])):
            raise SmgjaxError(
                f"Line {number} of {entry.name} is not of a TREC run: QUERY Q0 DOCUMENT RANK SCORE "
                "TAG."
            )
        scored[cells[0]].append((-score, cells[2]))
    return {query: [name for _, name in sorted(each)] for query, each in scored.items()}
