"""Which column holds the users, the items, the ratings and the times."""

import dataclasses
import re
from collections.abc import Sequence

from smgjax.datasets.config import DataConfig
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


@dataclasses.dataclass(frozen=True)
class Columns:
    """Positions, from 0, of the columns to read. Ratings and times are read only when needed."""

    user: int
    item: int
    rating: int | None
    time: int | None
    description: str
    notices: tuple[str, ...]

    def places(self) -> dict[str, int]:
        """The positions by the names that the columns have once staged."""
        places = {"u": self.user, "i": self.item, "rating": self.rating, "time": self.time}
        return {name: place for name, place in places.items() if place is not None}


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


def choose(source: str, first_row: Sequence[str], named: bool, config: DataConfig) -> Columns:
    """The columns of a table whose first row is its header if `named`, and else is data."""
    if len(first_row) < 2:
        raise SmgjaxError(f"{source} needs a column of users and a column of items.")
    given: dict[str, int] = {}
    for role in _USUAL:
        if (flag := _flag(role, config)) is not None:
            given[role] = _flagged(source, role, flag, first_row, named)
    if len(set(given.values())) < len(given):
        flags = ", ".join(f"--{role}_column" for role in given)
        raise SmgjaxError(f"{flags} must name different columns.")
    free = {place: cell for place, cell in enumerate(first_row) if place not in given.values()}
    judgements = config.layout == "qrels"
    if judgements and not named and len(first_row) == 4:
        free.pop(1, None)  # TREC's second column means nothing.
    matches = _by_name(free) if named else _by_position(free, given)
    matches |= {role: [place] for role, place in given.items()}

    def label(place: int) -> str:
        return repr(first_row[place]) if named else f"column {place + 1}"

    needed = {
        "user": True,
        "item": True,
        "rating": config.min_rating is not None or (judgements and bool(matches["rating"])),
        "time": config.split in ("last", "time"),
    }
    chosen = {}
    for role in filter(needed.get, needed):
        if len(matches[role]) != 1:
            doubt = " or ".join(map(label, matches[role]))
            cause = f"the {role} column could be {doubt}" if doubt else f"no {role} column is known"
            raise SmgjaxError(
                f"In {source}, {cause}. Name it with --{role}_column. {_found(first_row, named)}"
            )
        chosen[role] = matches[role][0]
    notices = []
    if matches["rating"] and "rating" not in chosen:
        notices.append(
            f"Every row counts as a positive, whatever its value in {label(matches['rating'][0])}. "
            "--min_rating sets a threshold."
        )
    if "time" not in chosen and ("time" in given or config.time_format):
        notices.append("Times are used only by --split=time and --split=last.")
    return Columns(
        chosen["user"],
        chosen["item"],
        chosen.get("rating"),
        chosen.get("time"),
        ", ".join(f"{role}s from {label(place)}" for role, place in chosen.items()),
        tuple(notices),
    )


def _flag(role: str, config: DataConfig) -> str | None:
    return getattr(config, f"{role}_column")


def _flagged(source: str, role: str, flag: str, first_row: Sequence[str], named: bool) -> int:
    names = list(enumerate(first_row)) if named else []
    places = [place for place, name in names if name == flag]
    places = places or [place for place, name in names if plain(name) == plain(flag) != ""]
    places = places or [place for place in range(len(first_row)) if str(place + 1) == flag]
    if len(places) != 1:
        cause = "is several columns; give its number" if places else "is not a column"
        raise SmgjaxError(
            f"In {source}, --{role}_column={flag} {cause}. {_found(first_row, named)}"
        )
    return places[0]


def _by_name(names: dict[int, str]) -> dict[str, list[int]]:
    def matching(tier: str) -> list[int]:
        return [place for place, name in names.items() if plain(name) in tier.split()]

    return {role: next(filter(None, map(matching, tiers)), []) for role, tiers in _USUAL.items()}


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
