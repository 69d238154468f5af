"""The equivalence rules: the paper's, and one that ignores what a ranking cannot see."""

import dataclasses
from collections.abc import Callable

import numpy as np

from smgjax.metrics.equivalence import Probe, Signature, centred, interaction, signature
from smgjax.metrics.scaling import facing_forward
from smgjax.metrics.tree import Tree
from smgjax.searching.contracts import Equivalence
from smgjax.training.jobs import Candidate

Admit = Callable[[Candidate], Candidate | str]

_SAME_SCALE = 0.15
_LARGEST_SCORE = 1e30


def same_scores(probe: Probe) -> Equivalence:
    """The paper's metric-equivalence check (MEC)."""

    def sign(candidate: Candidate) -> Signature | None:
        return signature(probe(candidate.metric).scores, _settings(candidate))

    return Equivalence(signature=sign)


def same_ranking(probe: Probe) -> Equivalence:
    """Ignores any term of the user alone, and an overall factor too near 1 to change training.

    A larger factor is a setting, like the rate. The proposer gives every new formula its parent's
    spread of scores, so a formula in disguise cannot pass for new by its factor.
    """

    def sign(candidate: Candidate) -> Signature | None:
        with np.errstate(all="ignore"):
            return signature(centred(probe(candidate.metric).scores), _settings(candidate))

    return Equivalence(signature=sign, length_tolerance=_SAME_SCALE)


def with_gradient(probe: Probe) -> Admit:
    """Rejects a formula under which a loss over items has no gradient."""

    def admit(candidate: Candidate) -> Candidate | str:
        reading = probe(candidate.metric)
        if not all((np.abs(scores) < _LARGEST_SCORE).all() for scores in reading):
            return "its scores are not finite"
        return candidate if centred(reading.scores).any() else "it gives every item the same score"

    return admit


def could_win(probe: Probe) -> Admit:
    """Also rejects a formula that is not personal, and repairs a wrong sign."""
    learns = with_gradient(probe)

    def admit(candidate: Candidate) -> Candidate | str:
        if isinstance(reason := learns(candidate), str):
            return reason
        tree = candidate.metric
        if not interaction(probe(tree).scores).any():
            return "it gives every user the same ranking"
        return dataclasses.replace(candidate, metric=facing_forward(probe, tree))

    return admit


def restricted(rule: Equivalence, allowed: Callable[[Tree], bool], reason: str) -> Equivalence:
    """The rule, with the formulas that are not allowed rejected."""

    def admit(candidate: Candidate) -> Candidate | str:
        return rule.admit(candidate) if allowed(candidate.metric) else reason

    return dataclasses.replace(rule, admit=admit)


def preceded(rule: Equivalence, change: Callable[[Candidate], Candidate]) -> Equivalence:
    return dataclasses.replace(rule, admit=lambda candidate: rule.admit(change(candidate)))


def _settings(candidate: Candidate) -> tuple[str, float, float]:
    return candidate.loss, candidate.rate, candidate.l2
