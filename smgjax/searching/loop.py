"""The search loop. It is the same for every method."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from smgjax.metrics.equivalence import Known, find_twin, remember
from smgjax.searching.contracts import Equivalence, Method, Proposal
from smgjax.training.jobs import Candidate, Trial


class Generation(NamedTuple):
    """One round's trials, and the state of the fitness function after them."""

    number: int
    trials: list[Trial]
    fitness_state: Any


def generations(method: Method, seed: int, trainings: int | None = None) -> Iterator[Generation]:
    """Generation 0 and those after it, for as long as they are asked for and `trainings` last.

    The history is a function of the seed and of the fitness values. That is how a run resumes:
    it starts again, and finds the trainings that it had finished in the checkpoint.
    """
    proposer, fitness, equivalence = method
    state, fitness_state = proposer.init(), fitness.init()
    known: Known = ()
    for number in itertools.count():
        proposal = proposer.ask(state, np.random.default_rng([seed, number]))
        if trainings is not None:
            proposal = proposal._replace(wanted=min(proposal.wanted, trainings))
        before, (known, drawn) = known, _draw(proposal, equivalence, known)
        new = [each for each in drawn if isinstance(each, Candidate)]
        fitness_state, assessed = fitness.assess(fitness_state, new)
        if any(each.status == "unfinished" for each in assessed):  # Those may be proposed again.
            finished = [each.candidate for each in assessed if each.status != "unfinished"]
            known = _draw(Proposal(finished, len(finished)), equivalence, before)[0]
        remaining = iter(assessed)
        trials = [each if isinstance(each, Trial) else next(remaining) for each in drawn]
        trials = [dataclasses.replace(each, generation=number, state=None) for each in trials]
        state = proposer.tell(state, trials)
        yield Generation(number, trials, fitness_state)
        if trainings is not None and (trainings := trainings - sum(t.trained for t in trials)) <= 0:
            return


def _draw(
    proposal: Proposal, rule: Equivalence, known: Known
) -> tuple[Known, list[Candidate | Trial]]:
    """The new candidates, among the finished trials of those that were turned away."""
    drawn: list[Candidate | Trial] = []
    wanted = proposal.wanted
    for proposed in proposal.candidates:
        candidate = rule.admit(proposed)
        if isinstance(candidate, str):
            drawn.append(Trial(proposed, "rejected", note=candidate))
            continue
        if (signature := rule.signature(candidate)) is not None:
            if (twin := find_twin(known, signature, rule.length_tolerance)) is not None:
                drawn.append(Trial(candidate, "equivalent", twin=twin))
                continue
            known = remember(known, signature, candidate)
        drawn.append(candidate)
        if (wanted := wanted - 1) <= 0:
            break
    return known, drawn
