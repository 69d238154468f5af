"""The end of a search: the last trainings, and all that comes from the test pairs."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence

from smgjax.datasets.holdout import Holdout
from smgjax.errors import SmgjaxError
from smgjax.metrics.tree import Tree
from smgjax.ranking.cold import warm_among_judged
from smgjax.searching.scheduler import MARGIN
from smgjax.training.jobs import Fit, Job, Trial, fit_all
from smgjax.training.judging import top_items
from smgjax.verdict import finals, sentences
from smgjax.verdict.breakdown import break_down
from smgjax.verdict.contenders import Roles
from smgjax.verdict.finals import Seeds
from smgjax.verdict.folds import Differences
from smgjax.verdict.judgement import judge, without_formulas
from smgjax.verdict.records import Evaluation, Verdict
from smgjax.verdict.selection import Selection


@dataclasses.dataclass(frozen=True)
class Conclusion:
    """The parts of a result that come from the test pairs.

    Attributes:
        tested: By the name of its run file, a trial with its model. `winner` is always there.
    """

    winner: Evaluation
    tested: Mapping[str, Trial]
    verdict: Verdict | None = None
    finalists: tuple[Evaluation, ...] = ()
    contenders: tuple[Evaluation, ...] = ()
    references: tuple[Evaluation, ...] = ()
    differences: Differences | None = None


def conclude(selection: Selection, final: Holdout) -> Conclusion:
    """Retrains on the training and validation pairs, and scores the test pairs.

    What the answer needs goes first, a seed at a time. The rest is tested if there is time.
    """
    study, scheduler = selection.study, selection.scheduler
    needed = selection.to_be_tested()[0] if study.config.verdict else []
    rankings = MARGIN * sum(map(selection.ranking_seconds, needed[:2]))
    scheduler.use_whole_budget()
    with scheduler.stage("Retraining for the test", lambda: rankings):
        test = _Test(selection, final)
        found = test.with_verdict() if study.config.verdict else test.without_verdict()
    for line in sentences.notices([*found.finalists, *found.contenders, *found.references]):
        scheduler.progress.notice(line)
    return found


@dataclasses.dataclass
class _Test:
    selection: Selection
    final: Holdout

    def without_verdict(self) -> Conclusion:
        selection, best = self.selection, self.selection.best_finalist
        if best is None and all(each.trained for each in selection.finalists[-1]):
            raise SmgjaxError("Every finalist diverged. A lower --rate may help.")
        tested = self._finalists(best)
        evaluations = tuple(map(finals.evaluation, selection.finalists, tested))
        for validated, own, evaluation in zip(
            selection.finalists, tested, evaluations, strict=True
        ):
            if validated is best and own:
                return Conclusion(evaluation, {"winner": own[0]}, finalists=evaluations)
        fallback = self._without_formulas()
        selection.scheduler.progress.notice(self._out_of_time())
        return dataclasses.replace(fallback, verdict=None, finalists=evaluations)

    def with_verdict(self) -> Conclusion:
        selection, notice = self.selection, self.selection.scheduler.progress.notice
        field, trials, k = selection.field, selection.contenders, selection.study.training.k
        if trials[field.baseline].status == "unfinished":
            return self._without_formulas()
        roles, seeds, (leader, *_) = selection.roles, selection.seeds, self._sure.values()
        jobs = {
            place: finals.final_jobs([trials[place]], seeds, keeps_model=place in roles[:2])
            for place in dict.fromkeys([roles.baseline, *roles.places, *field.plain])
        }
        needed = [jobs[place] for place in jobs if place in roles.places]
        timed = selection.scheduler.budget is not None
        done = self._run(self._fit, [own[0] for own in needed] * timed)
        if timed and jobs[roles.baseline][0] not in done:
            return self._without_formulas()
        if timed and len(done) < len(needed):
            roles, needed = Roles.alone(roles.baseline), needed[:1]
            jobs = {roles.baseline: needed[0]}
        references = self._references()
        in_order = dict.fromkeys(itertools.chain(*zip(*needed, strict=True), *jobs.values()))
        done |= self._run(self._fit, [job for job in in_order if job not in done])
        count = min(len(_leading(own, done)) for own in needed)
        tested = {p: own for p in jobs if len(own := _leading(jobs[p][:count], done)) == count}
        if count < len(seeds):
            notice(f"The time budget allowed the test {count} of its {len(seeds)} seeds.")
        if count == 1:
            notice("With one seed, the interval covers the users, but not the seeds or the tuning.")
        for own in tested.values():
            if lost := sum(trial.status != "ok" for trial in own):
                notice(f"{own[0].candidate.name} diverged on {lost} seeds, scored as 0.")
        warm = warm_among_judged(self.final, selection.study.setup.encoder)
        verdict, evaluations = judge(
            trials,
            tested,
            roles,
            reference=leader,
            warm=warm,
            k=k,
            twin=field.twins.get(roles.winner),
            unfinished=[p for p, tree in enumerate(field.formulas) if tree in selection.half_tuned],
        )
        pair = tested[roles.winner], tested[roles.baseline]
        scores = [finals.per_user(each, len(warm)) for each in pair]
        if roles.winner != roles.baseline and warm.any() and all(x[0].model for x in pair):
            ranked = functools.partial(top_items, selection.study.setup, self.final, k=k)
            tops = [ranked(own[0].tree, own[0].model).items for own in pair]  # type: ignore[arg-type]
            breakdown = break_down(self.final, scores, tops, warm)
            verdict = dataclasses.replace(verdict, breakdown=breakdown)
        named = {own[0].candidate.name: own[0] for _, own in references if own}
        named |= {"baseline": pair[1][0]} if roles.winner != roles.baseline else {}
        return Conclusion(
            winner=evaluations[roles.winner],
            tested=named | {"winner": pair[0][0]},
            verdict=verdict,
            finalists=tuple(map(finals.evaluation, selection.finalists, self._finalists(None))),
            contenders=tuple(evaluations),
            references=tuple(finals.evaluation([trial], own) for trial, own in references),
            differences={
                "baseline": scores[0] - scores[1],
                "hand_made": scores[0] - finals.per_user(tested[roles.hand_made], len(warm)),
            },
        )

    def _without_formulas(self) -> Conclusion:
        """No formula could be trained and tested in time, so the best reference model wins."""
        selection, baseline, (best, *_) = self.selection, self.selection.baseline, self._sure
        references = {own.tree: finals.evaluation([own], test) for own, test in self._references()}
        winner = references[best]
        warm = warm_among_judged(self.final)
        return Conclusion(
            winner=winner,
            tested={"winner": self._sure[best]},
            verdict=without_formulas(winner, baseline.candidate.name, self._out_of_time(), warm),
            contenders=(finals.evaluation([baseline]),) * selection.study.config.verdict,
            references=tuple(references.values()),
        )

    def _out_of_time(self) -> str:
        return sentences.out_of_time_line(self.selection.budget_needed())

    def _references(self) -> list[tuple[Trial, Seeds]]:
        validated, done = [climb.best for climb in self.selection.references.values()], self._sure
        others = [[each] for each in validated if each.tree not in done]
        jobs = [finals.final_jobs(own, (), keeps_model=self.final.by_query) for own in others]
        late = self._run(self._fit, [*itertools.chain(*jobs)]).values()
        done = done | {trial.tree: trial for trial in late}
        return [(each, [done[each.tree]] if each.tree in done else []) for each in validated]

    @functools.cached_property
    def _sure(self) -> dict[Tree, Trial]:
        """The tests of the best reference and of popularity. They have no deadline."""
        selection, validated = self.selection, [x.best for x in self.selection.references.values()]
        chosen = dict.fromkeys([max(validated, key=lambda x: x.fitness or 0), validated[0]])
        fit = selection.scheduler.make_fit(selection.study.setup, self.final, 1)
        jobs = [finals.final_jobs([each], (), keeps_model=True)[0] for each in chosen]
        return {trial.tree: trial for trial in fit_all(fit, jobs)}

    def _finalists(self, best: Seeds | None) -> list[Seeds]:
        study, finalists = self.selection.study, self.selection.finalists
        seeds = study.training.own_seeds
        jobs = [finals.final_jobs(each, seeds, keeps_model=each is best) for each in finalists]
        first = [own for own, each in zip(jobs, finalists, strict=True) if each is best]
        in_order = list(dict.fromkeys(itertools.chain(*first, *jobs)))
        fit = self.selection.scheduler.fit(study.search_setup, self.final, len(in_order))
        done = self._run(fit, in_order)
        return [_leading(own, done) for own in jobs]

    @functools.cached_property
    def _fit(self) -> Fit:
        selection = self.selection
        return selection.scheduler.fit(selection.study.setup, self.final, 3 * len(selection.seeds))

    @staticmethod
    def _run(fit: Fit, jobs: Sequence[Job]) -> dict[Job, Trial]:
        """The jobs that were finished in time."""
        trials = zip(jobs, fit_all(fit, jobs), strict=True)
        return {job: trial for job, trial in trials if trial.trained}


def _leading(jobs: Sequence[Job], done: Mapping[Job, Trial]) -> list[Trial]:
    return [done[job] for job in itertools.takewhile(done.__contains__, jobs)]
