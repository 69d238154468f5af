"""Each method as a named combination of a proposer, a fitness function and an equivalence rule."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from smgjax.metrics.mutation import mutate
from smgjax.metrics.sampling import random_tree, random_tree_of_any_size
from smgjax.metrics.scaling import DOT, split_scale, with_spread
from smgjax.metrics.separation import is_servable
from smgjax.searching import screening
from smgjax.searching.breeding import Breeding
from smgjax.searching.contracts import Equivalence, Fitness, Method, Proposer
from smgjax.searching.evolution import Evolution, RandomSearch
from smgjax.searching.halving import Raced, round_epochs
from smgjax.searching.own import OwnProposer
from smgjax.searching.study import Study
from smgjax.training.jobs import Candidate, Fit, Job, Trial, fit_all


def _evolution(study: Study) -> Proposer:
    language, candidate = study.drawn_from, study.loop_setup.candidate

    def vary(rng: np.random.Generator, parent: Candidate) -> Candidate:
        return candidate(mutate(rng, language, parent.metric))

    def draw(rng: np.random.Generator) -> Candidate:
        return candidate(random_tree(rng, language, study.config.levels))

    shapes = (split_scale(each.metric)[1] for each in study.allowed_starts)
    starts = [candidate(tree) for tree in shapes if language.admits(tree)]
    return Evolution(draw, vary, *study.config.sizes, starts)


def _random(study: Study) -> Proposer:
    def draw(rng: np.random.Generator) -> Candidate:
        return study.loop_setup.candidate(random_tree_of_any_size(rng, study.drawn_from))

    return RandomSearch(draw, *study.config.sizes)


def _controller(study: Study) -> Proposer:
    from smgjax.searching.reinforce import Reinforce

    return Reinforce(study.drawn_from, study.loop_setup.candidate, *study.config.sizes, study.seed)


def _breeding(study: Study) -> Proposer:
    config, candidate, language = study.config, study.loop_setup.candidate, study.drawn_from
    starts = study.allowed_starts[: config.sizes[0] // 2] + [
        dataclasses.replace(candidate(with_spread(study.probe, tree, 1.0)), loss=loss)
        for loss in study.space.losses[:2]
        for tree in study.hand_made.starts
        if config.known_starts and language.admits(split_scale(tree)[1])
    ]
    usual, sizes = candidate(DOT), config.sizes
    return Breeding(language, study.probe, study.space, usual, config.levels, *sizes, starts)


def _own(study: Study) -> Proposer:
    return OwnProposer(
        study.config.method, study.drawn_from, study.loop_setup.candidate, study.seed
    )


@dataclasses.dataclass(frozen=True)
class _Trained:
    """The validation NDCG after the job that `job` makes of a candidate. It has no state."""

    fit: Fit
    job: Callable[[Candidate], Job]

    def init(self) -> None:
        return None

    def assess(self, state: None, candidates: Sequence[Candidate]) -> tuple[None, list[Trial]]:
        return None, fit_all(self.fit, [self.job(candidate) for candidate in candidates])

    def findings(self, state: None) -> None:
        return None


def _early_stopping(study: Study, fit: Fit) -> Fitness:
    return _Trained(
        fit, lambda candidate: Job(candidate, study.seed, study.config.proxy_epochs or 1)
    )


def _full_training(study: Study, fit: Fit) -> Fitness:
    return _Trained(fit, functools.partial(study.loop_setup.full_job, seed=study.seed))


def _surrogate(study: Study, fit: Fit) -> Fitness:
    from smgjax.searching.surrogate import Surrogate

    size, refit = study.config.surrogate_size or study.config.sizes[0], study.config.surrogate_refit
    return Surrogate(_full_training(study, fit), study.drawn_from, size, refit, study.seed)


def _halving(study: Study, fit: Fit) -> Fitness:
    epochs = round_epochs(study.loop_setup.recipe, study.config.proxy_epochs, study.config.rounds)
    return Raced(fit, study.seed, epochs)


def _mec(study: Study) -> Equivalence:
    return screening.same_scores(study.probe) if study.config.mec else Equivalence()


def _mec_with_gradient(study: Study) -> Equivalence:
    return dataclasses.replace(_mec(study), admit=screening.with_gradient(study.probe))


def _mec_within_limits(study: Study) -> Equivalence:
    reason = f"a formula must read u and v, in at most {study.drawn_from.max_operations} operators"
    return screening.restricted(_mec(study), study.drawn_from.admits, reason)


def _screen(study: Study) -> Equivalence:
    if not study.config.screen:
        return _mec(study)
    rule = screening.same_ranking(study.probe) if study.config.mec else Equivalence()
    return dataclasses.replace(rule, admit=screening.could_win(study.probe))


METHODS = {
    "race": (_breeding, _halving, _screen),
    "es": (_evolution, _early_stopping, _mec),
    "surrogate": (_evolution, _surrogate, _mec),
    "full": (_evolution, _full_training, _mec),
    "random": (_random, _early_stopping, _mec),
    "reinforce": (_controller, _early_stopping, _mec_with_gradient),
}
_OWN = _own, _early_stopping, _mec_within_limits


def build_method(study: Study, fit: Fit) -> Method:
    """`fit` knows the training and validation pairs only."""
    named = study.config.method
    proposer, fitness, equivalence = METHODS[named] if isinstance(named, str) else _OWN
    rule = equivalence(study)
    if study.config.servable:
        rule = screening.restricted(rule, is_servable, "a vector index cannot serve it")
    rule = screening.preceded(rule, study.loop_setup.settled)
    return Method(proposer(study), fitness(study, fit), rule)
