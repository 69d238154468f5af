"""Which search a call means, if it names no method."""

from collections.abc import Mapping, Sequence
from typing import Any

from smgjax.datasets.given.flags import each_of
from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.blends import is_blend
from smgjax.metrics.tree import Operator, Tree
from smgjax.training.components import load_operators

OF_THE_RACE = (
    *("mutation_ratio", "proxy_epochs", "trainings", "mec", "language", "lexical", "levels"),
    *("max_operations", "finalists", "rounds", "screen", "known_starts", "surrogate_size"),
    *("surrogate_refit", "seeds", "pool", "pool_run"),
)
"""The settings that a blend does not read."""

_OF_TRAINING = (
    *("encoder", "dimensions", "layers", "loss", "negative_sampling", "terms", "vocabulary"),
    *("recipe", "epochs", "batch_size", "rate", "l2", "validate_every", "patience"),
    *("schedule", "in_flight", "shared_trainings", "user_features", "population", "generations"),
)
_ONLY_FOR_TRAINING = ("servable", "distributed", "coordinator")


def wants_blend(given: Mapping[str, Any], against: Tree | None, earlier: str | None = None) -> bool:
    """A search is a blend unless one of the user's own settings is for training.

    Args:
        earlier: The method of the run that it starts from.
    """
    named = {name for name, value in given.items() if value is not None}
    if "method" in named:
        return str(given["method"]).lower() == "blend"
    if names_signals(given, against) or earlier == "blend":
        return True
    if "user_vectors" in named and not given.get("servable"):
        return True
    if against is not None or given.get("verdict") is False:
        return False
    return not named & {*OF_THE_RACE, *_OF_TRAINING} and not any(map(given.get, _ONLY_FOR_TRAINING))


def names_signals(given: Mapping[str, Any], against: Tree | None) -> bool:
    """Whether the call has signals, which only a blend can read."""
    own = any(each.is_signal for each in load_operators(given.get("operators") or ()))
    flags = ("user_vectors", "item_vectors", "document_vectors", "text_model", "trec_run")
    users, items, documents, models, runs = (len(each_of(given.get(name))) for name in flags)
    brought = items > users or max(items, documents, models) > 1 or runs > 0
    brought |= given.get("against_recommendations") is not None
    return own or brought or bool(given.get("signals") or (against and is_blend(against)))


def refuse_taken_names(operators: Sequence[Operator]) -> None:
    """A printed formula must say which signal it means."""
    taken = {*op.SIGNAL_NAMES, *(each.name for each in op.BLEND_OPERATORS)}
    for name in (each.name for each in operators if each.is_signal and each.name in taken):
        raise SmgjaxError(f"{name} is built in. Give your signal another name.")


def refuse_for_blend(given: Mapping[str, Any]) -> None:
    for name in filter(given.get, _ONLY_FOR_TRAINING):
        raise SmgjaxError(f"--{name} is for a search over trained formulas, such as --method=race.")


def with_own_signals(given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with `signals` as names, and with the user's own among the `operators`."""
    if (signals := given.get("signals")) is None:
        return dict(given)
    parts: list[Any] = []
    for each in signals if isinstance(signals, list | tuple) else [signals]:
        parts += [x.strip() for x in each.split(",")] if isinstance(each, str) else [each]
    for each in (x for x in parts if not isinstance(x, str | Operator)):
        raise SmgjaxError(f"Expected a signal's name or a smgjax.Signal, not {each!r}.")
    own = load_operators([x for x in parts if not isinstance(x, str) or ".py" in x])
    if others := [each.name for each in own if not each.is_signal]:
        raise SmgjaxError(f"{others[0]} is no smgjax.Signal. Give an operator with --operators.")
    names = [x.lower() for x in parts if isinstance(x, str) and x and ".py" not in x]
    if parts and not (names or own):
        raise SmgjaxError("--signals names no signal. Leave it out to search over all of them.")
    operators = tuple(dict.fromkeys([*load_operators(given.get("operators") or ()), *own]))
    return {**given, "signals": sorted({*names, *(x.name for x in own)}), "operators": operators}
