"""One study: which trial comes next, what its outcome means, and when to stop."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from bench.errors import InputError
from bench.registry.files import differing
from bench.run.executors import Executor, Submission
from bench.run.job import Skipped
from bench.run.plan import Job
from bench.run.processes import JobError, LeakingJobError
from bench.run.slots import WorkerCall
from bench.run.workload import Workload
from bench.tune.pruning import Pruning
from bench.tune.space import Space
from bench.tune.trial import TrialResult, attempt

_MAX_TRIALS = 100_000
_HOPELESS_FAILURES = 5
_TRIALS_AT_ONCE = 4
"""The most that run side by side by default. With more, the sampler would draw half blind."""


@dataclass(frozen=True)
class Budget:
    """Totals for one study, over all the commands that have worked on it."""

    trials: int
    seconds: float | None = None
    """The sum of the trials' times, so that it buys the same however many run at once."""

    def __post_init__(self) -> None:
        if not 1 <= self.trials <= _MAX_TRIALS:
            raise InputError(f"--trials must be from 1 to {_MAX_TRIALS:,}, not {self.trials}.")
        if self.seconds is not None and not self.seconds > 0:
            raise InputError(f"--timeout must be above 0 seconds, not {self.seconds}.")


class Search:
    def __init__(self, study: optuna.Study, space: Space, job: Job, budget: Budget) -> None:
        self.study = study
        self._space = space
        self._job = job
        self._budget = budget
        self.obstacle = ""
        """Why the model cannot run on this data, once a trial has found that out."""
        self._started = 0
        self._window = 1
        """How many trials may be drawn before the first of them is stored."""
        self._in_flight: dict[optuna.Trial, Any] = {}
        """The trials that are drawn and not yet stored, each with its outcome once it has one."""
        self._told: list[int] = []
        if not self.trials(TrialState.COMPLETE, TrialState.WAITING):
            study.enqueue_trial(space.defaults, user_attrs={"default": True})

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=states or None)

    @property
    def leak(self) -> str:
        """What the guard found in any trial. It voids the study, whose other trials may have leaked unnoticed."""
        return self.study.user_attrs.get("leak", "")

    def finished(self) -> list[FrozenTrial]:
        return self.trials(TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)

    def execute(self, executor: Executor, progress: Callable[[int, float, str], None]) -> Iterator[int]:
        """Yield each trial's number once its outcome is stored."""
        executor.expect(Workload([self._job], repeats=_TRIALS_AT_ONCE))
        self._window = 2 * executor.capacity if executor.capacity > 1 else 1
        try:
            for job_result in executor.carry_out(self._submissions(progress)):
                self._in_flight[job_result.tag] = job_result.value
                self._tell_in_order(self._window)
                yield from self._take_told()
        finally:
            for trial, outcome in self._in_flight.items():
                if outcome is not None:
                    self._tell(trial, outcome)
        yield from self._take_told()

    def _tell_in_order(self, window: int) -> None:
        """Each draw sees the trials that lie a window before it, so a study does not depend on which finish first."""
        while len(self._in_flight) >= window:
            trial, outcome = next(iter(self._in_flight.items()))
            if outcome is None:
                return
            del self._in_flight[trial]
            self._tell(trial, outcome)

    def _take_told(self) -> list[int]:
        told, self._told = self._told, []
        return told

    def _submissions(self, progress: Callable[[int, float, str], None]) -> Iterator[Submission[optuna.Trial] | None]:
        """Trials that need no fit are settled on the spot."""
        while self._in_flight or self._wants_more():
            self._tell_in_order(self._window if self._wants_more() else 1)
            if len(self._in_flight) >= self._window or not self._wants_more():
                yield None
                continue
            trial = self._ask()
            drawn = (self._space.place_defaults if trial.user_attrs.get("default") else self._space.draw)(trial)
            completed = self.trials(TrialState.COMPLETE)
            try:
                settings = self._space.resolve(drawn)
                trial.set_user_attr("settings", drawn := {name: settings[name] for name in drawn})
                twin = next((each for each in completed if each.user_attrs["settings"] == drawn), None)
                known: TrialResult | JobError | None = TrialResult([], twin.value, seconds=0) if twin else None
            except InputError as error:
                known = JobError(str(error))
            if known:
                self._tell(trial, known)
                continue
            curves = [[value for _, value in sorted(each.intermediate_values.items())] for each in completed]
            fit = partial(attempt, settings=settings, pruning=Pruning.after(curves), guarding=self._job.guarding)
            call = WorkerCall(fit, self._job.model.spec, shares_process=True)
            progress(trial.number, 0, "preparing")
            self._in_flight[trial] = None
            yield Submission(trial, call, self._job.problem, partial(progress, trial.number))

    def _wants_more(self) -> bool:
        budget = self._budget
        finished = self.finished()
        if self.obstacle or self.leak:
            return False
        if not self.trials(TrialState.COMPLETE):
            # Earlier commands' failures may have had a cause that is mended now.
            running = len(self.trials(TrialState.RUNNING))
            return self._started < budget.trials and self._started - running < _HOPELESS_FAILURES
        spent = sum(trial.user_attrs["seconds"] for trial in finished)
        in_time = budget.seconds is None or spent < budget.seconds
        return in_time and len(finished) + len(self.trials(TrialState.RUNNING)) < budget.trials

    def _ask(self) -> optuna.Trial:
        waiting = self.trials(TrialState.WAITING)
        # A seed for each trial: one for the study would repeat its first draws after every restart.
        number = waiting[0].number if waiting else len(self.trials())
        self.study.sampler = optuna.samplers.TPESampler(seed=number, constant_liar=True)
        self._started += 1
        return self.study.ask()

    def _tell(self, trial: optuna.Trial, outcome: Any) -> None:
        self._told.append(trial.number)
        if isinstance(outcome, LeakingJobError):
            self.study.set_user_attr("leak", str(outcome))
        if isinstance(outcome, Skipped):
            outcome = self.obstacle = outcome.reason
        if not isinstance(outcome, TrialResult):
            trial.set_user_attr("seconds", _seconds_since_start(trial))
            trial.set_user_attr("reason", str(outcome))
            self.study.tell(trial, state=TrialState.FAIL)
            return
        self._note_files(outcome.files)
        trial.set_user_attr("seconds", outcome.seconds)
        for step, value in enumerate(outcome.curve, start=1):
            trial.report(value, step)
        self.study.tell(trial, outcome.value, TrialState.PRUNED if outcome.value is None else TrialState.COMPLETE)

    def _note_files(self, files: dict[str, str]) -> None:
        known = self.study.user_attrs.get("files", self._job.info.files)
        if edited := differing(files, known):
            raise InputError(
                f"{edited[0]} was edited while its model was being tuned. Tune again to start a new study."
            )
        if not files.keys() <= self.study.user_attrs.get("files", {}).keys():
            self.study.set_user_attr("files", known | files)


def _seconds_since_start(trial: optuna.Trial) -> float:
    started = trial.datetime_start
    return 0.0 if started is None else max((started.now(started.tzinfo) - started).total_seconds(), 0.0)
