"""A small log, ways to write it, and a plain view of a loaded data set."""

import random

HEADER = ("user_id", "item_id", "rating", "timestamp")
ODD = [
    *(bytes([byte]) for byte in b"\0\x0b\x0c\x1a\x1e\x1f\xff\r\n\t ,;|\"'\\#{0"),
    *(each.encode() for each in ("::", '""', "\n\n", "\ufeff", "\u2028", "\x85", "²", "1e999")),
    b"user,item\n",
    b"13/13/2024",
]
"""What damages a file."""


def _rows():
    draw = random.Random(0)
    pairs = [(user, item) for user in range(1, 7) for item in draw.sample(range(20), 8)]
    times = draw.sample(range(1_700_000_000, 1_730_000_000, 86_400), len(pairs))
    return [
        (str(user), f"{item:03}", draw.randint(1, 5), time)
        for (user, item), time in zip(pairs, times, strict=True)
    ]


ROWS = _rows()
PAIRS = {row[:2] for row in ROWS}


def text(rows=ROWS, header=HEADER, separator=",", end="\n"):
    """The rows as the text of a file."""
    return "".join(
        separator.join(map(str, row)) + end for row in ([header, *rows] if header else rows)
    )


def pairs(dataset, part=None):
    """The (user, item) ids of one part, or of all three."""
    users, items = (getattr(dataset, part) if part else dataset.all_pairs()).nonzero()
    ids = dataset.user_ids[users].tolist(), dataset.item_ids[items].tolist()
    return set(zip(*ids, strict=True))


def parts(dataset):
    """The pairs for training, validation and the test."""
    return [pairs(dataset, part) for part in ("train", "validation", "test")]


def noted(dataset, *phrases):
    """The notices that have all these phrases."""
    return [each for each in dataset.notices if all(phrase in each for phrase in phrases)]


def folder(path, files):
    for name, content in files.items():
        (path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return path
