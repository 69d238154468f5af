"""How every DuckDB database is opened."""

import contextlib
from collections.abc import Iterator
from typing import Any

import duckdb


@contextlib.contextmanager
def connect(**settings: Any) -> Iterator[duckdb.DuckDBPyConnection]:
    """An empty database that shows no progress, and never uses the network."""
    with duckdb.connect(config=settings | {"autoinstall_known_extensions": False}) as db:
        # In a notebook without ipywidgets the bar is off, and setting it is an error.
        if db.execute("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
            db.execute("SET enable_progress_bar = false")
        yield db
