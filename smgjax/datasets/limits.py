"""The largest input that is read."""

from smgjax.errors import SmgjaxError

MAX_ROWS = 50_000_000
MAX_BYTES = 4 * 2**30
MAX_LINE_BYTES = 2**21
MAX_ID_LENGTH = 256


def check_size(name: str, *, rows: int = 0, size: int = 0) -> None:
    """Refuses a source of too many rows, or of too many bytes once unpacked."""
    advice = "Keep a sample of the users, or a recent period."
    if rows > MAX_ROWS:
        raise SmgjaxError(f"{name} is past the limit of {MAX_ROWS:,} rows. {advice}")
    if size > MAX_BYTES:
        raise SmgjaxError(f"{name} is past the limit of {MAX_BYTES / 2**30:g} GiB. {advice}")
