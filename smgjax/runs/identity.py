"""Names for data, settings and a user's own code that change whenever a result could."""

import dataclasses
import hashlib
import inspect
import json
import os
import types
from collections.abc import Callable
from typing import Any

from smgjax.datasets.dataset import Dataset
from smgjax.datasets.digests import digest_of
from smgjax.datasets.holdout import Holdout
from smgjax.metrics import operators as op
from smgjax.models.encoder import Encoder
from smgjax.models.losses import LOSSES
from smgjax.ranking.cold import warm_among_judged
from smgjax.signals.times import has_times
from smgjax.training.setup import Setup

_REVISION = 1
"""Raised whenever a training comes to give another outcome, so that none is taken from before."""


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def training_context(setup: Setup, holdout: Holdout) -> str:
    """All that a job's outcome depends on besides the job, apart from rounding."""
    header = repr((holdout.train.shape, holdout.repeats))
    hidden = [] if holdout.seen is None else [holdout.seen]
    pairs = digest_of(header, (holdout.train, holdout.held_out, *hidden))
    own = [each for each in setup.language.operators if each not in op.TABLE]
    own_loss = None if setup.loss in LOSSES.values() else setup.loss
    components = describe([setup.encoder, own_loss, own])
    shape = setup.dimensions, setup.k, setup.recipe.batch_size, setup.recipe.sample_by
    content = holdout.fingerprints()
    drawing = setup.sampler.hard, setup.recipe.fixed_steps
    revision = [_REVISION, *cold_rule(holdout, setup.encoder)]
    return digest([*revision, pairs, components, shape, content, drawing])


def rows_digest(dataset: Dataset) -> str | None:
    """Of a log's rows and times, which signals read and the data's fingerprint leaves out."""
    if (events := dataset.final().events) is None:
        return None
    arrays = (x for x in (events.users, events.items, events.times) if x is not None)
    return digest([hashlib.sha256(each.tobytes()).hexdigest() for each in arrays])[:12]


def cold_rule(holdout: Holdout, encoder: Encoder | None = None) -> list[str]:
    """A further part of a saved score's key, if that score depends on what cold users get.

    A checkpoint may hold scores for which the model ranked those users too. They lack this part.
    """
    rule = "cold users get popular items" + " now" * has_times(holdout)
    return [] if warm_among_judged(holdout, encoder).all() else [rule]


def describe(value: Any) -> Any:
    """A setting as JSON. A component becomes its name and a digest of its fields and its source."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return [describe(each) for each in value]
    if isinstance(value, dict):
        return {str(key): describe(each) for key, each in value.items()}
    name = getattr(value, "name", type(value).__name__)
    return f"{name}#{digest(_essence(value, set()))[:12]}"


def _essence(value: Any, seen: set[int]) -> Any:
    """What decides a value's behaviour, as far as that lies in the user's own code."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [_essence(each, seen) for each in value]
    if isinstance(value, dict):
        return [[str(key), _essence(each, seen)] for key, each in value.items()]
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    if id(value) in seen:
        return None
    seen.add(id(value))
    if isinstance(value, type):
        methods = [each for each in vars(value).values() if inspect.isfunction(each)]
        return [value.__name__, _essence(methods, seen) if _is_users(value) else None]
    if dataclasses.is_dataclass(value):
        # Of our own classes, only what was set counts, so that they can gain fields and bases.
        kind, fields = type(value), {}
        for field in sorted(dataclasses.fields(value), key=lambda field: field.name):
            own = getattr(value, field.name)
            if _is_users(kind) or type(own) is not type(field.default) or own != field.default:
                fields[field.name] = own
        return _essence([kind, *filter(_is_users, kind.__mro__[1:]), fields], seen)
    if hasattr(value, "func") and hasattr(value, "keywords"):
        return _essence([value.func, value.args, value.keywords], seen)
    if inspect.isfunction(function := inspect.unwrap(value)) and _is_users(function):
        outer = inspect.getclosurevars(function)
        used = [function.__defaults__, dict(outer.nonlocals), dict(sorted(outer.globals.items()))]
        return [_source(function), _essence(used, seen)]
    return getattr(value, "__name__", None) or getattr(value, "name", type(value).__name__)


def _is_users(definition: Any) -> bool:
    libraries = ("smgjax", "jax", "flax", "optax", "numpy", "builtins", "abc", "dataclasses")
    generated = inspect.isfunction(definition) and definition.__name__.startswith("__")
    return str(definition.__module__).split(".")[0] not in libraries and not generated


def _source(function: Callable[..., Any]) -> Any:
    try:
        return inspect.getsource(function)
    except OSError:  # It was typed at a prompt.
        return _instructions(function.__code__)


def _instructions(code: types.CodeType) -> Any:
    constants = [
        _instructions(each) if isinstance(each, types.CodeType) else repr(each)
        for each in code.co_consts
    ]
    return code.co_code.hex(), code.co_names, constants
