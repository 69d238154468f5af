"""Each command's flags. A command calls the Python function of its name."""

import dataclasses

from smgjax.datasets.config import DataConfig
from smgjax.reporting.config import ReportConfig
from smgjax.searching.config import SearchConfig
from smgjax.serving.config import (
    ExplainConfig,
    ExportConfig,
    FitConfig,
    OpenConfig,
    RecommendConfig,
)
from smgjax.settings import setting
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.verdict.config import EvaluateConfig


@dataclasses.dataclass(frozen=True)
class Source:
    data: str = setting(
        "demo",
        "A file, folder or glob; or demo, demo-shop, lastfm, gowalla, ml-1m, ml-100k, nfcorpus.",
        several=True,
    )


@dataclasses.dataclass(frozen=True)
class Destination:
    out: str | None = setting(None, "The run folder. The same command again resumes it.")


@dataclasses.dataclass(frozen=True)
class SplitDestination:
    out: str | None = setting(
        None, "A folder to write the split to, as train.csv, validation.csv and test.csv."
    )


@dataclasses.dataclass(frozen=True)
class Printing:
    json: bool = setting(False, "Print the result as one JSON object.")


@dataclasses.dataclass(frozen=True)
class Command:
    """`groups` are the titled configs whose fields are flags. `argument` names a bare argument.

    Attributes:
        usual: The flags that `--help` shows, where not all fit on a screen.
    """

    summary: str
    groups: dict[str, tuple[type, ...]]
    argument: str | None = None
    usual: str = ""


_TRAINS = {
    "Training": (TrainingConfig,),
    "Reading and splitting": (DataConfig,),
    "Computing": (ComputeConfig,),
}

COMMANDS = {
    "search": Command(
        "Search for a better similarity function, and end in a verdict.",
        {"Search": (Source, Destination, Printing, SearchConfig), **_TRAINS},
        usual="data out time_budget signals against encoder keep repeats k json",
    ),
    "evaluate": Command(
        "Train and score formulas and baselines.",
        {"Evaluation": (Source, Destination, Printing, EvaluateConfig), **_TRAINS},
        usual="data out metric baseline tune encoder epochs seeds keep k json",
    ),
    "data": Command(
        "Say how a data set is read and split.",
        {"Data": (Source, SplitDestination, Printing, DataConfig)},
        usual="data out user_column item_column time_column keep skip_bad_rows split test_from "
        "repeats json",
    ),
    "report": Command(
        "Write a search, finished or not, as one HTML page.",
        {"Reporting": (ReportConfig, Printing)},
        "RUN",
    ),
    "explain": Command(
        "Simplify a formula, and say whether a vector index can serve it.",
        {"Explaining": (ExplainConfig, Printing)},
        "FORMULA",
    ),
    "fit": Command(
        "Train a run's choice, or one formula, on every row, ready to be served.",
        {"Fitting": (FitConfig, Printing), **_TRAINS},
        "[RUN]",
        usual="data out metric replace encoder epochs keep repeats json",
    ),
    "recommend": Command(
        "Give the top items for users, a basket or an item, or a query's top documents.",
        {"Recommending": (RecommendConfig, OpenConfig, Printing)},
        "RUN",
        usual="users history similar_to query vector only exclude k out json",
    ),
    "export": Command(
        "Write a model for NumPy, torch, FAISS or pgvector, and check it.",
        {"Exporting": (ExportConfig, OpenConfig, Printing)},
        "RUN",
    ),
}
