"""Ids are kept exactly as written. These notices point out the ones that look like accidents."""

import re
import unicodedata
from collections.abc import Sequence

_REWRITTEN = re.compile(r"\d+\.0|\d(\.\d+)?[eE]\+\d+")
_LIST = re.compile(r"[\[{].*[, ].*[\]}]")
_INVISIBLE = " \t\"'\u200b\ufeff"


def id_notices(role: str, ids: Sequence[str]) -> list[str]:
    """What the user should know about the distinct ids of the users, or of the items."""
    notices = []
    words = [each for each in ids if not each.isdecimal()]
    if rewritten := next(filter(_REWRITTEN.fullmatch, words), None):
        notices.append(
            f"The {role} id {rewritten!r} looks like a number that a spreadsheet or a frame has "
            "rewritten. It is kept as written."
        )
    elif listed := next(filter(_LIST.fullmatch, words), None):
        notices.append(f"The {role} id {listed[:40]!r} looks like a list. Give each pair a row.")
    elif words and len(words) <= min(3, len(ids) // 3):
        notices.append(
            f"Every {role} id is a number except {', '.join(map(repr, words))}. If that is a "
            "title, a total or a missing value, remove its rows."
        )
    if alike := _alike(ids):
        notices.append(
            f"Some {role} ids look alike, such as {alike[0]!a} and {alike[1]!a}. They are kept as "
            f"different {role}s."
        )
    return notices


def _alike(ids: Sequence[str]) -> tuple[str, str] | None:
    """Two ids that differ only in case, Unicode form, padding, leading zeros or a final point."""
    known = set(ids)
    seen: dict[str, str] = {}
    for each in ids:
        look = unicodedata.normalize("NFKC", each).casefold().strip(_INVISIBLE)
        look = look.removesuffix(".0").rstrip(".").lstrip("0")
        if look == each:
            continue
        if look in known or look in seen:
            return seen.get(look, look), each
        seen[look] = each
    return None
