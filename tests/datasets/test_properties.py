"""Seeded random files: what was written comes back, and no bytes crash or hang a reader."""

import csv
import gzip
import io
import random
import time

import polars as pl
import pytest

from smgjax.errors import SmgjaxError
from tests.datasets.logs import HEADER, ODD, ROWS, pairs, text

SEEDS = range(60)
SETTINGS = [
    ("skip_bad_rows", True),
    ("skip_bad_rows", True),
    ("split", "last"),
    ("min_rating", 2),
    ("quotes", False),
    ("header", "yes"),
    ("header", "no"),
    ("layout", "lists"),
    ("layout", "pairs"),
    ("separator", "space"),
    ("encoding", "latin-1"),
]


def odd_file(draw):
    """The name and the bytes of a small file, damaged in a few places."""
    rows, name = ROWS[: draw.choice([0, 1, 3, 12])], "log.csv"
    separator = draw.choice([",", "\t", ";", " ", "::"])
    content = text(rows, draw.choice([HEADER, None]), separator).encode()
    if (kind := draw.random()) < 0.1:
        name, content = "log.csv.gz", gzip.compress(content, mtime=0)
    elif kind < 0.2:
        pl.DataFrame(rows, schema=HEADER, orient="row").write_parquet(buffer := io.BytesIO())
        name, content = "log.parquet", buffer.getvalue()
    for _ in range(draw.choice([1, 2, 4, 12])):
        place = draw.randint(0, len(content))
        content = content[:place] + draw.choice(ODD) + content[place + draw.choice([0, 1, 5]) :]
    return name, content


@pytest.mark.parametrize("seed", SEEDS)
def test_odd_bytes_give_data_or_a_short_message_at_once(read, seed):
    draw = random.Random(seed)
    name, content = odd_file(draw)
    start = time.process_time()
    try:
        summary = read(content, name, **dict(draw.sample(SETTINGS, 2))).summary()
    except SmgjaxError as error:
        assert 0 < len(str(error)) < 2_000
    else:
        assert summary.pairs + sum(summary.dropped.values()) == summary.rows
    assert time.process_time() - start < 5


@pytest.mark.parametrize("seed", range(20))
def test_what_a_csv_writer_wrote_comes_back(read, seed):
    draw = random.Random(seed)

    def word():
        return "".join(draw.choices("ab01 ,;|:\t\"'\\#é茶", k=draw.randint(1, 6))).strip() or "x"

    rows = [(word(), word()) for _ in range(draw.choice([1, 3, 30]))]
    quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(buffer := io.StringIO(), delimiter=draw.choice(",;\t|"), quoting=quoting)
    writer.writerows([HEADER[:2], *rows])
    assert pairs(read(buffer.getvalue())) == set(rows)
