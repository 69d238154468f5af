"""Named data sets, with generated files in place of the real ones, served on loopback."""

import dataclasses
import functools
import hashlib
import http.server
import shutil
import threading
import zipfile

import pytest

from experiments.lecture.generated import write_topics
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.datasets.named import NAMED
from smgjax.errors import SmgjaxError
from tests.datasets.logs import PAIRS, ROWS, pairs, text


@pytest.fixture
def site(tmp_path):
    """A folder with the files of each named data set."""
    folder = tmp_path / "site"
    folder.mkdir()
    (folder / "data1.txt").write_text(text(ROWS[:40], None, "\t"))
    (folder / "test1.txt").write_text(text(ROWS[40:], None, "\t"))
    for name, places in (("train.txt", range(40)), ("test.txt", range(40, 48))):
        lists = {}
        for place in places:
            lists.setdefault(ROWS[place][0], []).append(ROWS[place][1])
        (folder / name).write_text(text([(u, *items) for u, items in lists.items()], None, " "))
    for name, log, separator in (("ml-1m", "ratings.dat", "::"), ("ml-100k", "u.data", "\t")):
        with zipfile.ZipFile(folder / f"{name}.zip", "w") as archive:
            archive.writestr(f"{name}/{log}", text(ROWS, None, separator))
            for other in ("README", "movies.dat", "u1.base", "u1.test"):
                archive.writestr(f"{name}/{other}", "not the log")
    write_topics(tmp_path / "nfcorpus")
    shutil.make_archive(folder / "nfcorpus", "zip", tmp_path, "nfcorpus")
    return folder


@pytest.fixture(autouse=True)
def server(site, tmp_path, monkeypatch):
    """Points every address at a server of `site`, which lists the paths that it was asked for."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.asked.append(self.path)

    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=site))
    server.asked = []

    def served(file):
        name = file.url.rsplit("/", 1)[1]
        return dataclasses.replace(
            file,
            url=f"http://127.0.0.1:{server.server_port}/{name}",
            sha256=hashlib.sha256((site / name).read_bytes()).hexdigest(),
        )

    for name, files in NAMED.items():
        monkeypatch.setitem(NAMED, name, tuple(map(served, files)))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("SMGJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("SMGJAX_DATA", raising=False)
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_beir_archive_is_downloaded_and_read_as_queries(server):
    summary = load("NFCorpus").summary()
    assert (summary.retrieval, summary.users, server.asked) == (True, 60, ["/nfcorpus.zip"])


@pytest.mark.parametrize("name", sorted(NAMED.keys() - {"nfcorpus"}))
def test_a_data_set_is_downloaded_once(server, name):
    first, second = load(name), load(name.upper())
    assert pairs(first) == pairs(second) == PAIRS
    assert len(server.asked) == len(NAMED[name])
    if len(NAMED[name]) == 2:
        assert pairs(first, "test") == {row[:2] for row in ROWS[40:]}


def test_a_wrong_checksum_is_refused_and_nothing_is_kept(site, tmp_path):
    (site / "data1.txt").write_text("1\t2\n")
    with pytest.raises(SmgjaxError, match="wrong checksum"):
        load("lastfm")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_missing_file_gives_the_status(site):
    (site / "ml-1m.zip").unlink()
    with pytest.raises(SmgjaxError, match="HTTP status 404"):
        load("ml-1m")


def test_with_no_network_the_message_says_which_files_go_where(server, site, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(SmgjaxError) as error:
        load("lastfm")
    folder = tmp_path / "cache" / "data" / "lastfm"
    assert f"Put these files in {folder}" in str(error.value)
    assert all(file.url in str(error.value) for file in NAMED["lastfm"])
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("data1.txt", "test1.txt"):
        (site / name).rename(folder / name)
    assert pairs(load("lastfm")) == PAIRS


def test_a_data_folder_comes_before_the_network(server, site, tmp_path, monkeypatch):
    (tmp_path / "own" / "ml-1m").mkdir(parents=True)
    (tmp_path / "own" / "ml-1m" / "ratings.tsv").write_text(
        text([row[:3] for row in ROWS[::-1]], None, "\t")
    )
    monkeypatch.setenv("SMGJAX_DATA", str(tmp_path / "own"))
    assert load("ml-1m").read_as[0].startswith("ratings.tsv")
    official = load("ml-1m", DataConfig(data_dir=site))
    assert official.read_as[0].startswith("ml-1m/ratings.dat")
    assert official.fingerprint() == load("ml-1m").fingerprint()
    assert not server.asked


def test_a_data_folder_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(SmgjaxError, match="is not a folder"):
        load("lastfm", DataConfig(data_dir=tmp_path / "missing"))
