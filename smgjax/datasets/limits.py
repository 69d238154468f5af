"""The largest input that is read."""

from smgjax.errors import SmgjaxError

MAX_ROWS = 50_000_000
MAX_BYTES = 4 * 2**30
MAX_FILES = 10_000
MAX_COLUMNS = 500
MAX_LINE_LENGTH = 1_000_000
MAX_ID_LENGTH = 256


def check_size(
    name: str, *, rows: int = 0, size: int = 0, columns: int = 0, files: int = 0
) -> None:
    """Refuses a source of too many rows, bytes once unpacked, columns of text, or files."""
    advice = "Keep a sample of the users, or a recent period."
    if rows > MAX_ROWS:
        raise SmgjaxError(f"{name} is past the limit of {MAX_ROWS:,} rows. {advice}")
    if size > MAX_BYTES:
        raise SmgjaxError(f"{name} is past the limit of {MAX_BYTES / 2**30:g} GiB. {advice}")
    if files > MAX_FILES:
        raise SmgjaxError(f"{name} is past the limit of {MAX_FILES:,} files. {advice}")
    if columns > MAX_COLUMNS:
        raise SmgjaxError(
            f"{name} is past the limit of {MAX_COLUMNS:,} columns. Give each pair a row."
        )
