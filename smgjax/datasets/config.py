"""How a data set is found, read, filtered and split."""

from dataclasses import dataclass

from smgjax.errors import SmgjaxError
from smgjax.settings import Config, setting

SPLITS = ("auto", "random", "last", "time")
HEADERS = ("auto", "yes", "no")
# In order of preference: the later ones are more likely to occur inside a field.
SEPARATORS = {"colons": "::", "tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
LAYOUTS = ("auto", "pairs", "lists")


@dataclass(frozen=True)
class DataConfig(Config):
    """The settings of `load`."""

    data_dir: str | None = setting(
        None, "Folder that holds the named data sets. Default: $SMGJAX_DATA, then the cache."
    )
    user_column: str | None = setting(None, "Name or number (from 1) of the column of users.")
    item_column: str | None = setting(None, "Name or number (from 1) of the column of items.")
    time_column: str | None = setting(None, "Name or number (from 1) of the column of times.")
    rating_column: str | None = setting(None, "Name or number (from 1) of the column of ratings.")
    time_format: str | None = setting(
        None, "How times are spelled, as in %d/%m/%Y, where the file leaves that in doubt."
    )
    encoding: str = setting("utf-8", "Encoding of a text file, such as cp1252 or utf-16.")
    separator: str = setting(
        "auto", "What separates a text file's fields. colons is ::.", choices=("auto", *SEPARATORS)
    )
    header: str = setting(
        "auto", "Whether a text file's table starts with column names.", choices=HEADERS
    )
    layout: str = setting(
        "auto",
        "Whether each line of a text file is one pair, or a user and the list of their items.",
        choices=LAYOUTS,
    )
    quotes: bool = setting(True, "Whether double quotes enclose fields, or are part of them.")
    skip_bad_rows: bool = setting(False, "Skip and count the rows that cannot be read.")
    min_rating: float | None = setting(None, "Keep only the rows rated at least this.")
    k_core: int = setting(
        1, "Drop users and items until each of those left has this many pairs.", least=1
    )
    split: str = setting(
        "auto",
        "What is held out: pairs at random within each user, each user's last pairs, or all "
        "pairs after a time. auto keeps a split that comes with the data, and is random otherwise.",
        choices=SPLITS,
    )
    test_share: float | None = setting(
        None, "Share of the pairs kept for the test. Default: 0.2, or 0.1 by time.", above=0
    )
    validation_share: float = setting(
        0.1, "Share of the training pairs (by time: of all pairs) kept for validation.", above=0
    )
    split_seed: int = setting(0, "Seed of the split.", least=0, most=2**32 - 1)
    repeats: bool = setting(
        False, "Let an item that a user already has be held out, scored and recommended again."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("data_dir", "user_column", "item_column", "time_column", "rating_column"):
            if getattr(self, name) is not None:  # From Python, it may be a `Path` or a number.
                object.__setattr__(self, name, str(getattr(self, name)))
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError, ValueError):
            raise SmgjaxError(f"--encoding={self.encoding} is not a known encoding.") from None
        for name in ("test_share", "validation_share"):
            share = getattr(self, name)
            if share is not None and share >= 1:
                raise SmgjaxError(f"--{name} must be below 1, as in 0.2, not {share:g}.")
        if self.split == "time" and self.share_for_test() + self.validation_share >= 1:
            raise SmgjaxError("--test_share and --validation_share leave nothing to train on.")

    def share_for_test(self) -> float:
        """`test_share`, or its default for this kind of split."""
        return self.test_share or (0.1 if self.split == "time" else 0.2)


DEFAULTS = DataConfig()
