"""How a data set is found, read, filtered and split."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from smgjax.datasets.conditions import Condition, parse_condition, to_date, to_number
from smgjax.errors import SmgjaxError
from smgjax.settings import Config, setting

SPLITS = ("auto", "random", "last", "time")
HEADERS = ("auto", "yes", "no")
# In order of preference: the later ones are more likely to occur inside a field.
SEPARATORS = {"colons": "::", "tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
LAYOUTS = ("auto", "pairs", "lists", "qrels")
LANGUAGES = (
    *("english", "danish", "dutch", "french", "german", "italian", "norwegian", "portuguese"),
    *("russian", "spanish", "swedish", "turkish", "none"),
)
_RETRIEVAL_FLAGS = (
    *("queries", "documents", "query_vectors", "document_vectors", "query_ids", "document_ids"),
    *("text_model", "pool", "pool_run", "trec_run", "folds"),
    *("query_fields", "document_fields", "query_prompt", "document_prompt"),
)
_GIVEN_TO_A_LOG = ("user_vectors", "item_vectors", "user_ids", "item_ids")
_REPEATED_TEXTS = ("text_model", "query_prompt", "document_prompt", "trec_run")


@dataclass(frozen=True)
class DataConfig(Config):
    """The settings of `load`."""

    data_dir: str | None = setting(
        None, "Folder that holds the named data sets. Default: $SMGJAX_DATA, then the cache."
    )
    user_column: str | Any | None = setting(None, "Name or number (from 1) of the column of users.")
    item_column: str | Any | None = setting(None, "Name or number (from 1) of the column of items.")
    time_column: str | Any | None = setting(None, "Name or number (from 1) of the column of times.")
    rating_column: str | Any | None = setting(
        None, "Name or number (from 1) of the column of ratings."
    )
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
        "Whether each line of a text file is one of the pairs, one of the users' lists of items, "
        "or a judgement of a document for a query (qrels).",
        choices=LAYOUTS,
    )
    quotes: bool = setting(True, "Whether double quotes enclose fields, or are part of them.")
    skip_bad_rows: bool = setting(False, "Skip and count the rows that cannot be read.")
    keep: Sequence[str] = setting(
        (), "Keep only these rows, as in 'Quantity>0' or 'event=cart,purchase'."
    )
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
    validation_split: str = setting(
        "auto",
        "How validation is cut from the training rows: at random, each user's last ones (by time, "
        "or else in the file's order), or all after a time. auto cuts it as the test was cut.",
        choices=SPLITS,
    )
    validation_from: str | Any | None = setting(
        None, "The date at which validation begins, as in 2024-03-01."
    )
    test_from: str | Any | None = setting(None, "The date at which the test begins.")
    test_share: float | None = setting(
        None, "Share of the pairs kept for the test. Default: 0.2, or 0.1 by time.", above=0
    )
    validation_share: float | None = setting(
        None,
        "Share of the training pairs (by time: of all pairs) kept for validation. Default: 0.1, "
        "or 0.4 of the training queries.",
        above=0,
    )
    split_seed: int = setting(0, "Seed of the split.", least=0, most=2**32 - 1)
    repeats: bool = setting(
        False, "Let an item that a user already has be held out, scored and recommended again."
    )
    user_features: str | Any | None = setting(
        None, "For the dnn encoder: a CSV or Parquet table with a header, and a row for each user."
    )
    user_vectors: str | Any | None = setting(
        None,
        "Your model's embeddings of users: .npz with ids and vectors, or .npy with --user_ids. "
        "The first model's dot product is the baseline.",
        several=True,
    )
    item_vectors: str | Any | None = setting(
        None,
        "Those of its items. Without --user_vectors, items are compared with the history.",
        several=True,
    )
    user_ids: str | Any | None = setting(
        None, "A file with a line for each user vector's id.", several=True
    )
    item_ids: str | Any | None = setting(None, "The same for the item vectors.", several=True)
    against_recommendations: str | Any | None = setting(
        None, "What you run today, as a table of user, item, and rank or score. It is the baseline."
    )
    queries: str | Any | None = setting(None, "The queries' texts: JSON lines, TSV or CSV.")
    documents: str | Any | None = setting(None, "The documents' texts: JSON lines, TSV or CSV.")
    query_fields: str | None = setting(
        None, "The fields or columns that make up a query's text, as in title,description."
    )
    document_fields: str | None = setting(None, "The same for a document's text.")
    text_language: str = setting("english", "For stemming and stop words.", choices=LANGUAGES)
    query_vectors: str | Any | None = setting(
        None,
        "The queries' embeddings: .npz with ids and vectors, or .npy with --query_ids.",
        several=True,
    )
    document_vectors: str | Any | None = setting(
        None,
        "The documents' embeddings: .npz with ids and vectors, or .npy with --document_ids.",
        several=True,
    )
    query_ids: str | Any | None = setting(
        None, "A file with a line for each query vector's id.", several=True
    )
    document_ids: str | Any | None = setting(
        None, "The same for the document vectors.", several=True
    )
    text_model: str | Any | None = setting(
        None,
        "A sentence-transformers model that gives the embeddings: its name, or a folder.",
        several=True,
    )
    query_prompt: str | Any | None = setting(
        None,
        "What each --text_model reads before a query, as in 'query: '. Default: its own.",
        several=True,
    )
    document_prompt: str | Any | None = setting(
        None, "The same for each document, as in 'passage: '.", several=True
    )
    pool: int | None = setting(
        None,
        "Rerank this many top documents by cosine, and as many by BM25. 0 ranks them all. "
        "Default: 100 on a large collection.",
        least=0,
        most=10_000,
    )
    pool_run: str | None = setting(None, "A TREC run to rerank, down to --pool if that is given.")
    trec_run: str | Any | None = setting(
        None, "A TREC run of a reranker or another engine, as a signal.", several=True
    )
    folds: int | None = setting(
        None, "Folds of cross-validation by query. Default: 5 below 300 queries.", least=1, most=20
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("user_column", "item_column", "time_column", "rating_column"):
            if getattr(self, name) is not None:  # From Python, it may be a number.
                object.__setattr__(self, name, str(getattr(self, name)))
        for name in _REPEATED_TEXTS:
            self._check_texts(name)
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError, ValueError):
            raise SmgjaxError(f"--encoding={self.encoding} is not a known encoding.") from None
        for name in ("test_share", "validation_share"):
            share = getattr(self, name)
            if share is not None and share >= 1:
                raise SmgjaxError(f"--{name} must be below 1, as in 0.2, not {share:g}.")
        object.__setattr__(self, "keep", tuple(each for each in self.keep if each != ""))
        self.conditions()
        for part in ("validation", "test"):
            self._check_cut(part)
        by_shares = self.validation_from is None and self.test_from is None
        both = self.split == "time" and self.validation_split in ("auto", "time") and by_shares
        if both and self.share_for_test() + self.share_for_validation() >= 1:
            raise SmgjaxError("--test_share and --validation_share leave nothing to train on.")

    def _check_texts(self, name: str) -> None:
        """It becomes None, a text, or a list of several."""
        given = getattr(self, name)
        values = given if isinstance(given, list | tuple) else [given] * (given is not None)
        if not all(isinstance(each, str | os.PathLike) for each in values):
            raise SmgjaxError(f"--{name} must be text, not {given!r}.")
        texts = list(map(os.fspath, values))
        object.__setattr__(self, name, texts if texts[1:] else next(iter(texts), None))

    def _check_cut(self, part: str) -> None:
        """From Python, it may be a date or a number. An empty one is none."""
        given = getattr(self, name := f"{part}_from")
        text = None if given is None else str(given).strip() or None
        object.__setattr__(self, name, text)
        if text is None:
            return
        if to_date(text) is None and to_number(text) is None:
            raise SmgjaxError(
                f"--{name} must be a date like 2024-03-01 or '2024-03-01 14:30', or a number like "
                f"the log's times, not {text!r}."
            )
        if getattr(self, f"{part}_share") is not None:
            raise SmgjaxError(f"Give --{name} or --{part}_share, and not both.")
        for flag in ("split", "validation_split") if part == "validation" else ("split",):
            if (method := getattr(self, flag)) not in ("auto", "time"):
                raise SmgjaxError(f"--{name} cuts by time, and --{flag}={method} does not.")

    def conditions(self) -> list[Condition]:
        return [parse_condition(each) for each in self.keep]

    def needs_times(self) -> str | None:
        """A flag that cannot do without the rows' times, if there is one."""
        flags = {
            f"--split={self.split}": self.split in ("last", "time"),
            "--test_from": self.test_from is not None,
            "--validation_from": self.validation_from is not None,
            "--validation_split=time": self.validation_split == "time",
        }
        return next(filter(flags.get, flags), None)

    def test_method(self) -> str:
        """How the test is cut, if it does not come with the data: random, last or time."""
        if self.test_from is not None or self.validation_from is not None:
            return "time"
        return "random" if self.split == "auto" else self.split

    def asks_for_retrieval(self) -> str | None:
        """A flag that has the data read as judgements of documents for queries, if one does."""
        given = (f"--{name}" for name in _RETRIEVAL_FLAGS if getattr(self, name) is not None)
        return next(given, "--layout=qrels" if self.layout == "qrels" else None)

    def asks_for_a_log(self) -> str | None:
        """A flag that gives a log the user's own model, if one does."""
        names = *_GIVEN_TO_A_LOG, "against_recommendations"
        return next((f"--{name}" for name in names if getattr(self, name) is not None), None)

    def usual_names(self) -> dict[str, tuple[str, ...]]:
        """Tiers of column names that take the place of a role's usual ones."""
        return {}

    def share_for_test(self) -> float:
        """`test_share`, or its default for this kind of split."""
        return self.test_share or (0.1 if self.test_method() == "time" else 0.2)

    def share_for_validation(self) -> float:
        """`validation_share`, or its default for a log."""
        return self.validation_share or 0.1


DEFAULTS = DataConfig()
