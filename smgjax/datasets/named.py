"""The public data sets that are known by name: where their files are, or are fetched from."""

import dataclasses
import os
from pathlib import Path

from smgjax.cache import cache_folder
from smgjax.errors import SmgjaxError
from smgjax.settings import to_path

_LIGHTGCN = (
    "https://raw.githubusercontent.com/gusye1234/LightGCN-PyTorch/"
    "947ca2b3b1d2d3545b114145710cb06c4e57b3d2/data"
)
_GROUPLENS = "https://files.grouplens.org/datasets/movielens"


@dataclasses.dataclass(frozen=True)
class Published:
    """A file of a data set.

    Attributes:
        names: What it may be called in the data set's folder. The first is the official name.
        url: The file itself, or a zip archive that holds it.
        sha256: The checksum of what is at `url`.
    """

    names: tuple[str, ...]
    url: str
    sha256: str


# A data set has one file of all its pairs, or a training file and a test file, or is a BEIR folder.
NAMED: dict[str, tuple[Published, ...]] = {
    "lastfm": (
        Published(
            ("data1.txt",),
            f"{_LIGHTGCN}/lastfm/data1.txt",
            "c82af3228cbbda2f55a39244de09ed93292894f1d0d9f1908ebb57e27598fded",
        ),
        Published(
            ("test1.txt",),
            f"{_LIGHTGCN}/lastfm/test1.txt",
            "de4417c0e6123284ce59a0934bcf5288ec1ec8774a18a1eef453c9952dfa48f9",
        ),
    ),
    "gowalla": (
        Published(
            ("train.txt",),
            f"{_LIGHTGCN}/gowalla/train.txt",
            "7244696fdeb23911319cf7b689f2e15a3c4c92549c873a5677b44e3f13cc3e62",
        ),
        Published(
            ("test.txt",),
            f"{_LIGHTGCN}/gowalla/test.txt",
            "099a2a73924e4b754dc6efd730d764f492321b53c38eb93298850c83acf57be3",
        ),
    ),
    "ml-1m": (
        Published(
            ("ratings.dat", "ratings.tsv"),
            f"{_GROUPLENS}/ml-1m.zip",
            "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
        ),
    ),
    "ml-100k": (
        Published(
            ("u.data",),
            f"{_GROUPLENS}/ml-100k.zip",
            "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
        ),
    ),
    "nfcorpus": (
        Published(
            ("corpus.jsonl",),
            "https://public.ukp.informatik.tu-darmstadt.de/thakur/BEIR/datasets/nfcorpus.zip",
            "efe5be03f8c5b86a5870102d0599d227c8c6e2484328e68c6522560385671b0b",
        ),
    ),
}


def locate(name: str, data_dir: str | None) -> list[Path]:
    """The files of a named data set: from the data folder, else the cache, else the network."""
    given = data_dir or os.environ.get("SMGJAX_DATA")
    root = to_path(given, "--data_dir") if given else cache_folder("data")
    if data_dir and not root.is_dir():
        raise SmgjaxError(f"--data_dir={data_dir} is not a folder.")
    return [_find(name, file, root) or _download(name, file, root) for file in NAMED[name]]


def _find(name: str, file: Published, root: Path) -> Path | None:
    folders = [root / name, *([root] if root.name.lower() == name else [])]
    places = [folder / known for folder in folders for known in file.names]
    if file.url.endswith(".zip"):
        places += [folder / f"{name}.zip" for folder in (root / name, root)]
    return next((place for place in places if place.is_file()), None)


def _download(name: str, file: Published, root: Path) -> Path:
    import pooch

    folder, saved_as = cache_folder("data") / name, file.url.rsplit("/", 1)[1]
    downloader = pooch.HTTPDownloader(timeout=30)
    try:
        return Path(
            pooch.retrieve(file.url, f"sha256:{file.sha256}", saved_as, folder, None, downloader)
        )
    except OSError as error:  # The errors of `requests` are among these.
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP status {status}" if status else error.strerror or type(error).__name__
    except ValueError:
        cause = "what arrived has the wrong checksum"
    wanted = "".join(f"\n  {each.url}" for each in NAMED[name])
    raise SmgjaxError(
        f"{name} is not in {root}, and downloading it failed ({cause}). Put these files in "
        f"{root / name}, or name another folder with --data_dir:{wanted}"
    )
