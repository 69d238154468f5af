"""`smgjax search --method=blend`."""

import functools
from collections.abc import Mapping
from typing import Any

from smgjax.blending.encoders import encoder_leaf
from smgjax.blending.leaves import Leaf
from smgjax.commands.folds import Plan
from smgjax.commands.inputs import checked_blend, names_encoder
from smgjax.datasets.dataset import Dataset
from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.blends import is_blend, signals_in
from smgjax.metrics.parsing import parse
from smgjax.runs import blending
from smgjax.runs.identity import digest, rows_digest
from smgjax.runs.inheritance import read_earlier
from smgjax.runs.run import default_out, run_config
from smgjax.searching.blend.study import BlendStudy
from smgjax.searching.choosing import refuse_for_blend, refuse_taken_names
from smgjax.searching.config import SearchConfig
from smgjax.training.config import ComputeConfig, TrainingConfig


def plan_blend(
    data: Any,
    configs: tuple[Any, ...],
    given: Mapping[str, Any],
    dataset: Dataset,
    asked: SearchConfig,
) -> Plan:
    """`configs` are those of the reading, the training and the computing."""
    reading, training, compute = configs
    study = _study(dataset, asked, training, compute, given)
    starts = asked.start_from and digest(list(map(str, study.earlier)))
    described = vars(asked) | vars(training) | {"starts": starts, "rows": rows_digest(dataset)}
    config = run_config("search", data, dataset, reading, described)
    encoder = [config.settings["encoder"]] * study.named_encoder
    out = default_out(config, *encoder, "blend", *filter(None, [asked.generations]))
    return Plan(config, out, study, functools.partial(blending.search_fold, study, dataset))


def _study(
    dataset: Dataset,
    asked: SearchConfig,
    training: TrainingConfig,
    compute: ComputeConfig,
    given: Mapping[str, Any],
) -> BlendStudy:
    """Whatever is wrong with the settings is refused here, before there is a folder."""
    refuse_for_blend(given)
    refuse_taken_names(training.operators)
    if asked.against is not None and given.get("against_recommendations") is not None:
        raise SmgjaxError("There is one baseline. Give --against or --against_recommendations.")
    if named := names_encoder(given):
        if dataset.by_query:
            raise SmgjaxError("On queries, a blend trains no --encoder. It takes their vectors.")
        encoder_leaf(training)
    against = None
    if asked.against is not None:
        against = parse(asked.against, training.operators)
        against = against if is_blend(against) else op.Z(against)
        against = checked_blend(against, training, given, compute)
    starts, previous = read_earlier(asked.start_from, training)
    earlier = [each.metric for each in starts if is_blend(each.metric)]
    previous = previous if previous and is_blend(previous) else None
    development = dataset.development()
    study = BlendStudy(asked, training, compute, development, named, against, earlier, previous)
    study.check()
    for tree in signals_in(against) if against else ():
        Leaf.of(tree, study.signals).refuse_unsuited(development)
    return study
