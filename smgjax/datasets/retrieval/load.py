"""From judgements, with the texts or the vectors of what they judge, to a data set."""

import contextlib
import dataclasses
import functools
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.files import Entry, read_entry, reading, split_files
from smgjax.datasets.given import flags, lists
from smgjax.datasets.given.vectors import VectorsById, check_widths, read_vectors
from smgjax.datasets.lines import listed, to_entry
from smgjax.datasets.log import TEST, Log, join
from smgjax.datasets.parts import Candidates, Vectors
from smgjax.datasets.retrieval import copies, embedding, pools, records, splitting
from smgjax.datasets.retrieval.notices import notices
from smgjax.datasets.retrieval.texts import Texts
from smgjax.datasets.summary import REPEATED
from smgjax.errors import SmgjaxError
from smgjax.inputs import TextModel

_TREC_LINE = re.compile(rb"\s*(\S+[ \t]+Q?0[ \t]+\S+[ \t]+-?\d\s*)?")
_BEIR_HEADER = re.compile(rb"\W*query.id\W+corpus.id\W+score\s*", re.IGNORECASE)

_MOST_DOCUMENTS_RANKED, _MOST_PAIRS_RANKED = 20_000, 2**26
"""Past either of these, formulas rerank a pool unless the user says otherwise."""

TextSources = dict[str, Entry | Mapping[Any, Any]]


def holds_judgements(path: Path) -> bool:
    """Whether it is a BEIR folder or its archive, or a file of judgements by its name or shape."""
    with reading(path), _opened(path) as entry:
        if entry.is_dir():
            return _beir_root(entry) is not None
        with entry.open("rb") as stream:
            head = stream.read(2**16).splitlines()[:1000]
    whole = head[:-1] or head
    is_trec = any(whole) and all(map(_TREC_LINE.fullmatch, whole))
    return "qrel" in path.name.lower() or is_trec or any(map(_BEIR_HEADER.fullmatch, head[:1]))


def from_path(name: str, path: Path, config: DataConfig) -> Dataset:
    with reading(path), _opened(path) as entry:
        files: dict[int, Entry] = {TEST: entry}
        texts: TextSources = {}
        if entry.is_dir():
            root = _beir_root(entry)
            if not (files := split_files(entry if root is None else root / "qrels")):
                raise SmgjaxError(f"{path} has no judgements in files named train, dev or test.")
            texts = {} if root is None else _beir_texts(root)
        logs = [read_entry(each, as_judgements(config)) for each in files.values()]
        return from_log(name, join(list(map(_graded, logs)), list(files)), config, texts)


def as_judgements(config: DataConfig) -> DataConfig:
    return dataclasses.replace(config, layout="qrels")


def from_log(name: str, log: Log, config: DataConfig, sources: TextSources) -> Dataset:
    """The log's ratings are the grades. `sources` are the texts, where no flag names others."""
    if config.validation_split != "auto":
        raise SmgjaxError("--validation_split is for logs, not queries.")
    if config.k_core > 1 or config.user_features is not None or config.needs_times():
        raise SmgjaxError("--k_core, --user_features and splits in time are for logs, not queries.")
    rows, log = len(log) + sum(log.dropped.values()), _graded(log)
    assert log.ratings is not None
    log = log.keep((log.ratings > 0) & (log.ratings >= (config.min_rating or 0)), "not relevant")
    models = flags.of_queries(config)
    read_models = {name: _given_vectors(each, config) for name, each in models.items()}
    given = next(iter(read_models.values()), None)
    known = given[1].ids if given else log.item_ids.tolist()
    of_queries = _texts("query", "queries", sources, log.user_ids.tolist(), config)
    of_documents = _texts("document", "documents", sources, known, config)
    queries, documents = (each and each.texts for each in (of_queries, of_documents))
    ids = _document_ids(documents, given and given[1], queries)
    places = {each: place for place, each in enumerate(ids)}
    log = _in_collection(name, log, places, config)
    asked, texts = log.user_ids.tolist(), None
    if queries is not None and documents is not None:
        if missing := [each for each in asked if each not in queries]:
            raise SmgjaxError(f"These judged queries have no text: {listed(missing)}.")
        sides = [queries[each] for each in asked], [documents[each] for each in ids]
        texts = Texts(*sides, config.text_language)
    parts = _grades(log, places)
    (first, *others), how, grades = splitting.by_query(parts, config)
    merged = len(log) - sum(each.nnz for each in parts.values())
    candidates = _candidates(asked, places, config)
    embeddings = {
        name: _vectors(asked, ids, texts, read_models[name], each) for name, each in models.items()
    }
    vectors, paths = next(iter(embeddings.values()), None), flags.each_of(config.trec_run)
    runs = [lists.run_matrix(each, asked, places, config) for each in paths]
    relevant = functools.reduce(csr_array.maximum, parts.values())
    selves = copies.find_selves(asked, places, texts, vectors, relevant)
    read: list[Log | records.TextsById] = [log, *filter(None, (of_queries, of_documents))]
    dataset = Dataset(
        *(name, log.user_ids, np.array(ids, np.dtypes.StringDType()), *first),
        repeats=True,
        by_query=True,
        texts=texts,
        vectors=vectors,
        embeddings=embeddings,
        rankings=dict(zip(flags.names_of(paths, "run"), (x[0] for x in runs), strict=True)),
        candidates=dataclasses.replace(candidates, selves=selves),
        copies=copies.find_copies(ids, texts, None if vectors is None else vectors.items),
        read_as=tuple(line for each in read for line in each.read_as),
        examples=log.examples,
        rows=rows,
        dropped={**log.dropped, **({REPEATED: merged} if merged else {})},
        split=how,
        grades=grades,
        other_folds=tuple(others),
    )
    of_files = [notice for each in read for notice in each.notices]
    of_files += [notice for _, own in runs for notice in own]
    text_models = filter(None, (each.text_model for each in embeddings.values()))
    of_models = [notice for each in text_models for notice in embedding.prompt_notices(each)]
    return dataclasses.replace(dataset, notices=(*of_files, *of_models, *notices(dataset)))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Entry]:
    if path.suffix.lower() != ".zip" or path.is_dir():
        yield path
    else:
        with zipfile.ZipFile(path) as archive:
            yield zipfile.Path(archive)


def _beir_root(folder: Entry) -> Entry | None:
    inside = [each for each in folder.iterdir() if not each.name.startswith((".", "_"))]
    folders = [folder, *inside] if len(inside) == 1 else [folder]
    return next((f for f in folders if f.is_dir() and "qrels" in _children(f)), None)


def _children(folder: Entry) -> dict[str, Entry]:
    return {each.name: each for each in folder.iterdir()}


def _beir_texts(root: Entry) -> TextSources:
    stems = {"queries": "queries", "corpus": "documents"}
    found = (
        (re.fullmatch(r"(queries|corpus)\.(jsonl|tsv|csv)(\.gz)?", name.lower()), entry)
        for name, entry in sorted(_children(root).items())
    )
    return {stems[match[1]]: entry for match, entry in found if match}


def _graded(log: Log) -> Log:
    return log if log.ratings is not None else dataclasses.replace(log, ratings=np.ones(len(log)))


def _texts(
    side: str, flag: str, sources: TextSources, known: list[str], config: DataConfig
) -> records.TextsById | None:
    source = given = getattr(config, flag)
    fields = getattr(config, f"{side}_fields")
    if not isinstance(given, Mapping):
        source = sources.get(flag) if given is None else to_entry(given, flag)
    if source is not None:
        return records.read_texts(source, side, fields, set(known), config.encoding)
    if fields is not None:
        raise SmgjaxError(f"--{side}_fields needs the texts, from --{flag}.")
    return None


def _vectors(
    queries: list[str],
    documents: list[str],
    texts: Texts | None,
    given: tuple[VectorsById, VectorsById] | None,
    asked: flags.ModelFlags,
) -> Vectors:
    """With given vectors, a text model is only for the new queries of a trained model."""
    model = asked.text_model and TextModel(*asked.text_model)
    if given is not None:
        in_order = given[1].ids == documents
        items = given[1].rows if in_order else given[1].of(documents, "document_vectors")
        return Vectors(given[0].of(queries, "query_vectors"), items, model)
    if texts is None or model is None:
        raise SmgjaxError("--text_model needs the texts, from --queries and --documents.")
    encoded = embedding.encode(model, texts.queries, queries=True)
    return Vectors(encoded, embedding.encode(model, texts.documents, queries=False), model)


def _given_vectors(
    asked: flags.ModelFlags, config: DataConfig
) -> tuple[VectorsById, VectorsById] | None:
    if asked.users is None or asked.items is None:
        return None
    queries, documents = (read_vectors(x, config.encoding) for x in (asked.users, asked.items))
    check_widths(("query", queries), ("document", documents))
    return queries, documents


def _document_ids(
    texts: dict[str, str] | None, vectors: VectorsById | None, queries: dict[str, str] | None
) -> list[str]:
    """In the order of the vectors, which may be too large to copy."""
    if (texts is None) != (queries is None):
        raise SmgjaxError("There are texts of one side only. Give both --queries and --documents.")
    if vectors is None:
        if texts is None:
            raise SmgjaxError(
                "Judgements need the queries and documents too: as texts (--queries, --documents), "
                "as vectors (--query_vectors, --document_vectors), or as both. --layout=pairs "
                "reads the file as a log instead."
            )
        return list(texts)
    if texts is not None and (missing := sorted(texts.keys() - set(vectors.ids))):
        raise SmgjaxError(
            f"--document_vectors has no vector for {listed(missing)}. Its ids are "
            f"{listed(vectors.ids)}."
        )
    if texts is not None and (extra := [each for each in vectors.ids if each not in texts]):
        raise SmgjaxError(f"--document_vectors has ids that have no text: {listed(extra)}.")
    return vectors.ids


def _in_collection(name: str, log: Log, places: dict[str, int], config: DataConfig) -> Log:
    known = np.array([each in places for each in log.item_ids.tolist()], bool)
    if not known.all() and not config.skip_bad_rows:
        raise SmgjaxError(
            f"These judged documents are not in the collection: {listed(log.item_ids[~known])}. "
            f"Its ids are {listed(places)}. --skip_bad_rows skips and counts their rows."
        )
    if not len(log := log.keep(known[log.items], "document not in the collection")):
        raise SmgjaxError(f"{name} judges no document of the collection to be relevant.")
    return log


def _grades(log: Log, places: dict[str, int]) -> dict[int, csr_array]:
    """Each file's grades. A pair that is judged twice keeps its higher grade."""
    assert log.ratings is not None
    log = log.take(np.argsort(-log.ratings, kind="stable"))
    columns = np.array([places[each] for each in log.item_ids.tolist()], np.int32)[log.items]
    parts = np.full(len(log), TEST) if log.parts is None else log.parts
    grades, codes, found = np.asarray(log.ratings, np.float32), log.pair_codes(), {}
    for part in np.unique(parts).tolist():
        rows = np.flatnonzero(parts == part)
        rows = rows[np.unique(codes[rows], return_index=True)[1]]
        entries = grades[rows], (log.users[rows], columns[rows])
        found[part] = csr_array(entries, shape=(len(log.user_ids), len(places))).sorted_indices()
    return found


def _candidates(queries: list[str], places: dict[str, int], config: DataConfig) -> Candidates:
    large = len(queries) * len(places) > _MOST_PAIRS_RANKED
    if config.pool_run is None:
        large = large or len(places) > _MOST_DOCUMENTS_RANKED
        return Candidates(pools.USUAL_POOL * large if config.pool is None else config.pool)
    run = lists.read_run(to_entry(config.pool_run, "pool_run"), config.encoding)
    if missing := [each for each in queries if each not in run]:
        raise SmgjaxError(f"--pool_run has no line for these judged queries: {listed(missing)}.")
    tops = [list(run[each])[: config.pool or None] for each in queries]
    if unknown := sorted({name for top in tops for name in top} - places.keys()):
        raise SmgjaxError(f"--pool_run has documents outside the collection: {listed(unknown)}.")
    given = pools.to_shortlist([np.array([places[name] for name in top]) for top in tops])
    return Candidates(given.shape[1], given)
