"""Which column holds the users, the items, the ratings and the times."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

from smgjax.datasets.config import DataConfig
from smgjax.datasets.log import NotALogError
from smgjax.errors import SmgjaxError

# Usual names in the form that `plain` gives, in tiers. The first tier with a match decides, and
# two matches within it are a doubt that the user must settle.
_USUAL = {
    "user": (
        "userid",
        "uid customerid clientid visitorid memberid accountid reviewerid buyerid profileid",
        "user users useridx username customer client visitor member account reviewer buyer",
        "sessionid session",
        "queryid qid query topicid topic",
    ),
    "item": (
        "itemid",
        "iid productid movieid bookid artistid songid trackid articleid businessid videoid gameid "
        "animeid recipeid venueid locationid contentid",
        "sku asin isbn stockcode",
        "item items itemidx product movie book artist song track article video game",
        "corpusid docid documentid docno pid doc document",
    ),
    "rating": (
        "rating",
        "ratings bookrating stars score overall label relevance rel grade",
        "weight plays playcount count",
    ),
    "time": (
        "timestamp",
        "datetime ts unixtime unixreviewtime eventtimestamp",
        # Beside a date, a time may be the time of day.
        "time eventtime date createdat eventdate orderdate invoicedate purchasedate",
    ),
}
# Columns that say which rows are no sign of interest, as returns and removals from a cart are not.
_TELLING = {
    "quantity": ("quantity qty", "orderquantity itemquantity quantityordered units", "amount"),
    "event": (
        "event eventtype eventname",
        "action actiontype behavior behaviour behaviortype interaction interactiontype activity",
        "transactiontype orderstatus status type",
    ),
}
_WIDEST_WITHOUT_HEADER = 9


@dataclasses.dataclass(frozen=True)
class Columns:
    """The columns to read, by the names that they have once staged.

    Those are the roles of `_USUAL` and `_TELLING`, and `keep0`, `keep1`, ... for the conditions.

    Attributes:
        places: Positions from 0, of those that are in the file.
        constants: The values of those that its folders give.
        labels: For all of them, the name in the header, or else the number from 1.
        optional: Those that no flag has asked for. They never keep a file from being read.
        may_be_matrix: Whether the table is wide, and nothing says that its first columns are ids.
    """

    places: dict[str, int]
    constants: dict[str, str]
    labels: dict[str, str]
    optional: frozenset[str]
    named: bool
    width: int
    may_be_matrix: bool
    notices: tuple[str, ...]

    def label(self, name: str) -> str:
        return repr(self.labels[name]) if self.named else f"column {self.labels[name]}"

    def roles(self) -> dict[str, str]:
        return {role: plain(self.labels[role]) for role in _USUAL if role in self.labels}

    def id_places(self) -> tuple[int | None, int | None]:
        return self.places.get("user"), self.places.get("item")

    def describe(self, *, times: bool = True) -> str:
        shown = [role for role in self.roles() if times or role != "time"]
        return ", ".join(f"{role}s from {self.label(role)}" for role in shown)


def plain(name: str) -> str:
    """A column name without its case, spacing, punctuation and RecBole type."""
    return re.sub(r":(token|float)(_seq)?\s*$|[\W_]", "", name.casefold())


def roles_named(cells: Sequence[str], config: DataConfig) -> set[str]:
    """The roles for which one of the cells is a usual name, or the name in a flag."""
    names = {plain(cell) for cell in cells if not cell.strip().isdecimal()} - {""}
    return {
        role
        for role, tiers in _USUAL.items()
        if names & {*" ".join(tiers).split(), plain(_flag(role, config) or "")}
    }


def user_column(names: Sequence[str], config: DataConfig) -> int:
    """The place of the users in a table about them: as in the log, or else the first."""
    flag = config.user_column and plain(config.user_column)
    flagged = [place for place, name in enumerate(names) if plain(name) == flag]
    return (flagged or _by_name(dict(enumerate(names)))["user"] or [0])[0]


def item_column(names: Sequence[str]) -> int | None:
    """The place of the items in a table about them, if one has a usual name."""
    return next(iter(_by_name(dict(enumerate(names)))["item"]), None)


def choose(
    source: str,
    first_row: Sequence[str],
    named: bool,
    config: DataConfig,
    partitions: Mapping[str, str] | None = None,
) -> Columns:
    """The columns of a table whose first row is its header if `named`, and else is data."""
    width = len(first_row)
    outside = {key: value for key, value in (partitions or {}).items() if key not in first_row}
    cells = [*first_row, *outside] if named else first_row
    if len(cells) < 2:
        raise NotALogError(f"{source} needs a column of users and a column of items.")
    matches = _matches(source, cells, named, config)

    def label(place: int) -> str:
        return repr(cells[place]) if named else f"column {place + 1}"

    def doubt(role: str) -> str:
        either = " or ".join(map(label, matches[role]))
        cause = f"the {role} column could be {either}" if either else f"no {role} column is known"
        return f"In {source}, {cause}. Name it with --{role}_column."

    judgements = config.layout == "qrels"
    needed = {
        "user": True,
        "item": True,
        "rating": config.min_rating is not None or (judgements and bool(matches["rating"])),
        "time": config.needs_times() or (config.validation_split == "last" and matches["time"]),
    }
    chosen, optional, notices = {}, {}, []
    for role in filter(needed.get, needed):
        if len(matches[role]) != 1:
            kind = SmgjaxError if matches["user"] and matches["item"] else NotALogError
            raise kind(f"{doubt(role)} {_found(cells, named)}")
        chosen[role] = matches[role][0]
    for number, condition in enumerate(config.conditions()):
        chosen[f"keep{number}"] = _flagged(source, condition.flag, condition.column, cells, named)
    settled = set(chosen.values())
    if matches["rating"] and matches["rating"][0] not in settled:
        notices.append(
            f"Every row counts as a positive, whatever its value in {label(matches['rating'][0])}. "
            "--min_rating sets a threshold."
        )
    if "time" not in chosen and not judgements:
        if len(matches["time"]) == 1:
            optional["time"] = matches["time"][0]
        elif matches["time"]:
            notices.append(f"Times are left out. {doubt('time')}")
    if named and not judgements:
        free = {place: cell for place, cell in enumerate(cells) if place not in settled}
        optional |= {name: own[0] for name, own in _by_name(free, _TELLING).items() if own}
    unflagged = config.user_column is None and config.item_column is None
    chosen |= optional
    return Columns(
        places={name: place for name, place in chosen.items() if place < width},
        constants={name: outside[cells[p]] for name, p in chosen.items() if p >= width},
        labels={name: cells[place] if named else str(place + 1) for name, place in chosen.items()},
        optional=frozenset(optional),
        named=named,
        width=width,
        may_be_matrix=not named and unflagged and width > _WIDEST_WITHOUT_HEADER,
        notices=tuple(notices),
    )


def _matches(
    source: str, cells: Sequence[str], named: bool, config: DataConfig
) -> dict[str, list[int]]:
    """For each role, the places that could have it."""
    given: dict[str, int] = {}
    for role in _USUAL:
        if (flag := _flag(role, config)) is not None:
            kind = NotALogError if role in ("user", "item") else SmgjaxError
            given[role] = _flagged(source, f"--{role}_column={flag}", flag, cells, named, kind)
    if len(set(given.values())) < len(given):
        flags = ", ".join(f"--{role}_column" for role in given)
        raise SmgjaxError(f"{flags} must name different columns.")
    free = {place: cell for place, cell in enumerate(cells) if place not in given.values()}
    if config.layout == "qrels" and not named and len(cells) == 4:
        free.pop(1, None)  # TREC's second column means nothing.
    usual = _USUAL | config.usual_names()
    matches = _by_name(free, usual) if named else _by_position(free, given)
    return matches | {role: [place] for role, place in given.items()}


def _flag(role: str, config: DataConfig) -> str | None:
    return getattr(config, f"{role}_column")


def _flagged(
    source: str,
    flag: str,
    column: str,
    cells: Sequence[str],
    named: bool,
    missing: type[SmgjaxError] = SmgjaxError,
) -> int:
    names = list(enumerate(cells)) if named else []
    places = [place for place, name in names if name == column]
    places = places or [place for place, name in names if plain(name) == plain(column) != ""]
    places = places or [place for place in range(len(cells)) if str(place + 1) == column]
    if not places:
        raise missing(f"In {source}, {flag} names no column. {_found(cells, named)}")
    if len(places) > 1:
        raise SmgjaxError(
            f"In {source}, {flag} names several columns; give its number. {_found(cells, named)}"
        )
    return places[0]


def _by_name(
    names: dict[int, str], usual: Mapping[str, Sequence[str]] = _USUAL
) -> dict[str, list[int]]:
    def matching(tier: str) -> list[int]:
        return [place for place, name in names.items() if plain(name) in tier.split()]

    return {role: next(filter(None, map(matching, tiers)), []) for role, tiers in usual.items()}


def _by_position(cells: dict[int, str], given: dict[str, int]) -> dict[str, list[int]]:
    """The order of MovieLens: user, item, then a rating and a time, told apart by their looks."""
    rest = list(cells)
    matches = {}
    for role in ("user", "item"):
        if role not in given:
            dated = bool(rest) and re.match(r"\d{4}-\d\d-\d\d($|[T ])", cells[rest[0]])
            matches[role], rest = ([], rest) if dated else (rest[:1], rest[1:])
    time = re.compile(r"\d{9,}(\.\d*)?$|\d+[-/. ]\w+[-/. ]\d")
    times = [place for place in rest if time.match(cells[place])]
    numbers = [place for place in rest if place not in times and is_number(cells[place])]
    return {**matches, "rating": numbers[:1], "time": times or numbers[1:2]}


def is_number(cell: str) -> bool:
    """Whether the text is a number in digits."""
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?", cell) is not None


def _found(first_row: Sequence[str], named: bool) -> str:
    if not named:
        return f"There is no header, and the columns are numbered 1 to {len(first_row)}."
    more = f" and {len(first_row) - 30} more" if len(first_row) > 30 else ""
    return f"The columns are {', '.join(repr(name[:40]) for name in first_row[:30])}{more}."
