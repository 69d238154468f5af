"""Texts by id, from records in JSON lines, a table or a dict."""

import collections
import csv
import functools
import itertools
import json
import math
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from smgjax.datasets import columns, limits
from smgjax.datasets.files import Entry
from smgjax.datasets.lines import listed, numbered_lines
from smgjax.errors import SmgjaxError

_ID_KEYS = (
    *("id", "qid", "queryid", "topicid", "docid", "documentid", "docno", "corpusid", "pid"),
    *("sku", "asin", "productid", "itemid"),
)
_TEXT_KEYS = ("title", "abstract", "text", "body", "content", "contents", "query", "question")
_NOT_TEXT = (".parquet", ".pq", ".feather", ".arrow", ".xlsx", ".xls", ".pkl", ".zip")
_FORMS = "Save it as JSON lines, with one object on each line, or as CSV."
_HEAD_ROWS, _WORDS_IN_A_NAME = 10, 4

plain = functools.lru_cache(maxsize=256)(columns.plain)  # Each record repeats the same keys.

Line = tuple[int, str]
Row = tuple[int, list[str]]


class TextsById(NamedTuple):
    texts: dict[str, str]
    read_as: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()


class _Fields:
    """Makes texts of one source's records, and remembers which fields it has read and left.

    Attributes:
        chosen: The names that the flag gives, if it is given.
        unread: For each field that was left, whether it ever held text.
    """

    def __init__(self, source: str, flag: str, given: str | None) -> None:
        self.source, self.flag = source, flag
        self.chosen = [name.strip() for name in (given or "").split(",") if name.strip()]
        self.read: dict[str, None] = {}
        self.unread: dict[str, bool] = {}
        self.notices: list[str] = []

    def text(self, record: Mapping[str, Any], usual: Sequence[str] | None = _TEXT_KEYS) -> str:
        """`record` is without its id. If `usual` is None, every field is read by default."""
        names = list(record)
        if wanted := self.chosen or usual:
            by_plain = {plain(name): name for name in record}
            names = [by_plain[key] for key in map(plain, wanted) if key in by_plain]
        self.read |= dict.fromkeys(names)
        for name, value in record.items():
            if name not in self.read and not self.unread.get(name):
                first = value[0] if isinstance(value, list) and value else value
                self.unread[name] = isinstance(first, str) and bool(first.strip())
        return " ".join(_spelled(record[name]) for name in names).strip()

    def finish(self, texts: dict[str, str]) -> TextsById:
        found = set(map(plain, self.read))
        missing = [name for name in self.chosen if plain(name) not in found]
        if missing or (self.unread and not any(texts.values())):
            lacks = f"no field {listed(missing)}" if missing else "no text under a usual name"
            names = listed([*self.read, *self.unread])
            has = f"Beside the id, it has {names}" if names else "Its fields have no names"
            raise SmgjaxError(f"{self.source} has {lacks}. {has}. {self.flag} names those to read.")
        if not any(texts.values()):
            raise SmgjaxError(f"{self.source} has no texts.")
        how = f"{self.source}: texts from {listed(self.read) or 'all but the first column'}"
        how += f", and not from {listed(self.unread)}" * bool(self.unread)
        if not self.chosen and (left := [name for name in self.unread if self.unread[name]]):
            self.notices.append(
                f"These fields of {self.source} hold text, and are not read: {listed(left)}. "
                f"Choose the fields as in {self.flag}={','.join([*self.read, left[0]]):.100}."
            )
        return TextsById(texts, (how,), tuple(self.notices))


def _spelled(value: Any) -> str:
    """A list is its entries. NaN is how a frame's records spell an empty cell."""
    if isinstance(value, list | tuple):
        return " ".join(map(_spelled, value))
    return "" if isinstance(value, float) and math.isnan(value) else str(value or "")


def read_texts(
    source: Entry | Mapping[Any, Any],
    side: str,
    fields: str | None,
    known: Container[str],
    encoding: str,
) -> TextsById:
    """From JSON lines as BEIR has them, a table, or a dict of texts or of records.

    Args:
        side: query or document.
        fields: The names of those that make up a text, with commas between them.
        known: Ids that are judged or have a vector, so that their row is no header.
    """
    if isinstance(source, Mapping):
        reader = _Fields(f"The dict of {side} texts", f"--{side}_fields", fields)
        found = reader.finish({str(key): _given(key, own, reader) for key, own in source.items()})
        return found._replace(read_as=())
    if source.name.lower().endswith(_NOT_TEXT):
        raise SmgjaxError(f"Texts are not read from a file like {source.name}. {_FORMS}")
    reader, texts = _Fields(source.name, f"--{side}_fields", fields), dict[str, str]()
    lines = numbered_lines(source, encoding)
    head = list(itertools.islice(lines, _HEAD_ROWS))
    lines = itertools.chain(head, lines)
    start = "".join(line.strip()[:100] for _, line in head[:2])
    if start.replace(" ", "").startswith("[{"):
        raise SmgjaxError(f"{source.name} is one JSON list. {_FORMS}")
    if start.startswith("{"):
        records = _json_records(lines, reader)
    else:
        records = _table_records(_rows(source.name, head, lines), reader, known)
    for number, name, text in records:
        if texts.setdefault(name, text) != text:
            raise SmgjaxError(f"Line {number} of {source.name} gives {name!r} a second text.")
    return reader.finish(texts)


def _given(name: Any, given: Any, fields: _Fields) -> str:
    """A text, or a record as BEIR's own loader gives it."""
    if isinstance(given, str):
        return given
    if isinstance(given, Mapping):
        own = {str(key): value for key, value in given.items()}
        return fields.text({key: own[key] for key in own if plain(key) not in _ID_KEYS})
    raise SmgjaxError(
        f"The text of {name!r} must be a string, or a dict with a `text`, not {given!r:.60}."
    )


def _json_records(lines: Iterable[Line], fields: _Fields) -> Iterator[tuple[int, str, str]]:
    for number, line in lines:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise SmgjaxError(f"Line {number} of {fields.source} is not JSON: {error}.") from None
        record = record if isinstance(record, dict) else {}
        filled = {plain(key): key for key, value in record.items() if value is not None}
        key = next((filled[each] for each in _ID_KEYS if each in filled), None)
        if key is None or not (name := str(record.pop(key)).strip()):
            raise SmgjaxError(
                f"Line {number} of {fields.source} needs an id, in a field such as `_id`."
            )
        yield number, name, fields.text(record)


def _table_records(
    rows: Iterator[Row], fields: _Fields, known: Container[str]
) -> Iterator[tuple[int, str, str]]:
    head = list(itertools.islice(rows, _HEAD_ROWS))
    place = _header_place([cells for _, cells in head], known)
    header = [] if place is None else [cell.strip() for cell in head[place][1]]
    if place is not None and not _has_usual_name(header):
        fields.notices.append(
            f"Line {head[place][0]} of {fields.source} is read as a header: {listed(header)}. If "
            "it is not one, put one above it."
        )
    # A first column with no name is the index that pandas writes.
    named = [column for column, name in enumerate(header) if name] or [0]
    of_id = next((c for c in named if header and plain(header[c]) in _ID_KEYS), named[0])
    places: dict[str, int] = {}
    for column, name in enumerate(header[named[0] :], named[0]):
        if column != of_id:
            places[name if name and name not in places else f"column {column + 1}"] = column
    for number, cells in itertools.chain(head[0 if place is None else place + 1 :], rows):
        if header and [cell.strip("\ufeff").strip() for cell in cells] == header:
            continue  # Files that were joined end to end each bring theirs.
        if len(cells) < max(2, of_id + 1) or not (name := cells[of_id].strip()):
            raise SmgjaxError(
                f"Line {number} of {fields.source} needs an id and a text: as JSON with `_id` and "
                "`text`, or with a tab between them."
            )
        beyond = cells[max(len(header), 1) :]
        if header and fields.chosen and any(beyond):
            raise SmgjaxError(f"Line {number} of {fields.source} has more fields than its header.")
        record = {key: cells[column] for key, column in places.items() if column < len(cells)}
        yield number, name, " ".join([fields.text(record, None), *beyond]).strip()


def _header_place(rows: Sequence[Sequence[str]], known: Container[str]) -> int | None:
    """The row that starts with a usual name for ids, or else a first row that looks like names.

    Rows above it are titles. No row with a known id is either.
    """
    filled = ([cell.strip() for cell in cells if cell.strip()] for cells in rows)
    above = itertools.takewhile(lambda cells: not any(cell in known for cell in cells), filled)
    wide = [(place, cells) for place, cells in enumerate(above) if len(cells) > 1]
    for place, cells in wide:
        if plain(cells[0]) in _ID_KEYS:
            return place
    for place, cells in wide[:1]:
        short = all(len(cell.split()) <= _WORDS_IN_A_NAME for cell in cells)
        if short and (_has_usual_name(cells) or not any(map(str.isdigit, cells[0]))):
            return place
    return None


def _has_usual_name(cells: Iterable[str]) -> bool:
    return any(plain(cell) in _ID_KEYS + _TEXT_KEYS for cell in cells)


def _rows(name: str, head: Sequence[Line], lines: Iterable[Line]) -> Iterator[Row]:
    """Published TSV files have stray quotes, so theirs count only if an id is enclosed in them."""
    if ".csv" in name.lower():
        return _csv_rows(name, lines, _separator(head))
    if any(re.match(r'"[^"\t]*"\t', line) for _, line in head):
        return _csv_rows(name, lines, "\t")
    return _tab_rows(name, lines)


def _tab_rows(name: str, lines: Iterable[Line]) -> Iterator[Row]:
    above: list[str] = []
    for number, line in lines:
        cells = line.split("\t")
        left_open = above and above[-1].startswith('"') and above[-1].count('"') % 2
        if left_open and (len(cells) == 1 or cells[0].endswith('"')):
            raise SmgjaxError(f"Line {number} of {name} goes on with the text above it. {_FORMS}")
        yield number, (above := cells)


def _separator(head: Sequence[Line]) -> str:
    """The one that most lines have first, which is the one after the id."""
    firsts = (next((each for each in line if each in ",;\t|"), None) for _, line in head)
    counts = collections.Counter(filter(None, firsts))
    return max(counts, key=counts.__getitem__, default=",")


def _csv_rows(name: str, lines: Iterable[Line], separator: str) -> Iterator[Row]:
    number = 0

    def counted() -> Iterator[str]:
        nonlocal number
        for number, line in lines:  # noqa: B007  The reader's messages name it.
            yield line + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_LENGTH))
    try:
        for row in csv.reader(counted(), delimiter=separator, strict=True):
            if any(map(str.strip, row)):
                yield number, row
    except csv.Error as error:
        raise SmgjaxError(f"Line {number} of {name}: {error}.") from None
