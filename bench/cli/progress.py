"""What `run` and `tune` show while they work: bars, the time left, and each result as it comes."""

import threading
import time
from collections.abc import Hashable, Sequence
from contextlib import closing, suppress
from typing import Any, NoReturn

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from typer import Exit

from bench.cli.invocation import INTERRUPTED, same_command
from bench.protocol.tasks import TASKS
from bench.report.console import printable
from bench.report.numbers import counted, duration
from bench.run.plan import Job
from bench.run.records import Result
from bench.run.runner import Run
lazy from bench.tune.tuner import Tuner, TuningStatus

_NYC_CHECKINS = 227_428
_PRIOR_COST = 30
_LOG_EVERY_SECONDS = 30


class TimeLeft:
    """Starts from the models' declared costs on NYC, and learns this run's own pace."""

    def __init__(self, total_cost: float, checkins: int) -> None:
        self.total_cost = total_cost
        self._prior_seconds = _PRIOR_COST * checkins / _NYC_CHECKINS

    def seconds(self, done_cost: float, elapsed_seconds: float) -> float:
        pace = (elapsed_seconds + self._prior_seconds) / (done_cost + _PRIOR_COST)
        return (self.total_cost - done_cost) * pace

    def outlook(self, done_cost: float, elapsed_seconds: float) -> str:
        """Costs measure fitting, so they say nothing of the scoring that follows it, which may take an hour."""
        seconds = self.seconds(done_cost, elapsed_seconds)
        return f"about {duration(seconds)} left" if seconds > 0 else "only scoring is left"


class _Bars:
    """One bar for the whole, and one for each piece of work in flight. Without a terminal, a line now and then."""

    def __init__(self, console: Console, is_drawn: bool = True) -> None:
        columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
        status = TextColumn("{task.fields[text]}", markup=False)
        self.display = Progress(
            *columns, status, console=console, transient=True, disable=not (is_drawn and console.is_terminal)
        )
        self._console = console
        self._last_line = time.monotonic()
        self._lock = threading.Lock()
        self._whole = self.display.add_task("", total=1, text="")
        self._outlook = ""
        self._pieces: dict[Hashable, TaskID] = {}

    def show_whole(self, name: str, share: float, outlook: str) -> None:
        self._outlook = outlook
        self.display.update(self._whole, description=printable(name), completed=share, text=outlook)

    def show(self, piece: Hashable, name: str, share: float, text: str) -> None:
        name, text = printable(name), printable(text)
        with self._lock:
            if piece not in self._pieces:
                self._pieces[piece] = self.display.add_task(name, total=1, text=text)
            self.display.update(self._pieces[piece], completed=share, text=text)
        if not self._console.is_terminal and time.monotonic() - self._last_line > _LOG_EVERY_SECONDS:
            self.say(f"  … {name}: {text}; {self._outlook}")

    def remove(self, piece: Hashable) -> None:
        if piece in self._pieces:
            self.display.remove_task(self._pieces.pop(piece))

    def say(self, line: str, style: str = "") -> None:
        self._last_line = time.monotonic()
        self._console.print(line, style=style)


def watch(run: Run, console: Console, on_validation: bool = False) -> None:
    """Execute the run, until it ends or Ctrl-C stops it."""
    dataset = run.dataset
    console.print(
        f"{dataset.name} ({dataset.origin}): {len(dataset.log):,} check-ins. Jobs to run: {len(run.pending)}. "
        f"Results reused from {run.store.root}: {sum(result.reused for result in run.results)}."
    )
    if run.request.debug:
        console.print("With --debug, models run in this process, and no result is reused or stored.")
    if tuned := dict.fromkeys(f"{job.model.spec.name} ({job.fitted_for})" for job in run.jobs if job.tuning):
        console.print(f"Using tuned settings for {', '.join(tuned)}. --untuned leaves them out.")
    with suppress(KeyboardInterrupt):
        follow(run, console, on_validation)


def follow(run: Run, console: Console, on_validation: bool = False) -> None:
    """Execute the run, showing each result as it comes."""
    jobs = len(run.pending)
    bars = _Bars(console, is_drawn=not run.request.debug)
    start = time.monotonic()
    estimate = TimeLeft(sum(job.cost for job in run.pending), len(run.dataset.log))
    shares = dict.fromkeys(run.pending, 0.0)

    def on_progress(job: Job, share: float, text: str) -> None:
        shares[job] = share
        done = sum(each.cost * part for each, part in shares.items())
        left = estimate.outlook(done, time.monotonic() - start)
        bars.show_whole(f"{jobs - len(run.pending)}/{jobs} jobs done", done / (estimate.total_cost or 1), left)
        bars.show(job, f"{job.model.spec.name}, {job.fitted_for}", share, text)

    with bars.display:
        for job, results in run.execute(on_progress):
            shares[job] = 1
            bars.remove(job)
            for result in results:
                bars.say(_result_line(result, on_validation), "red" if result.status == "failed" else "")
            if results[0].traceback:
                bars.say(results[0].traceback, "dim")


def finish(runs: Sequence[Run], console: Console) -> NoReturn:
    """Exit with the status of these runs."""
    if left := sum(len(run.pending) for run in runs):
        console.print(f"\nInterrupted. Jobs left: {left}. Finished ones are kept. To resume:")
        console.print(f"  {same_command(without='--force')}")
        raise Exit(INTERRUPTED)
    raise Exit(int(any(result.status == "failed" for run in runs for result in run.results)))


def watch_tuning(tuner: Tuner, console: Console) -> None:
    """Execute the tuning."""
    bars = _Bars(console)
    budget = tuner.budget
    events = tuner.execute(lambda number, share, text: bars.show(number, f"trial {number}", share, text))
    with bars.display, closing(events):
        for state, trial in events:
            name = f"{state.job.model.spec.name}, {state.job.fitted_for}"
            effort = state.tuning.effort if state.tuning else {"trials": 0, "seconds": 0}
            share = max(effort["trials"] / budget.trials, effort["seconds"] / (budget.seconds or float("inf")))
            left = f", about {duration(effort['seconds'] * (1 / share - 1))} of trials left" if 0 < share < 1 else ""
            bars.show_whole(name, share, f"{effort['trials']}/{budget.trials} trials{left}")
            if trial is None:
                bars.say(f"{name} on {tuner.dataset.name}: the study has {counted(effort['trials'], 'trial')} so far.")
            else:
                bars.remove(trial["number"])
                bars.say(_trial_line(state, trial), "red" if trial["state"] == "failed" else "")


def _result_line(result: Result, on_validation: bool) -> str:
    opening = f"{result.title:<12} {result.task:<4} seed {result.seed}"
    if result.status != "ok":
        return f"{opening}  {result.status}: {result.reason}"
    metric = TASKS[result.task].primary
    values = result.validation if on_validation else result.metrics
    return f"{opening}  {metric:>9} {values[metric]:.4f}  fitted in {result.fit_seconds:.1f} s"


def _trial_line(state: TuningStatus, trial: dict[str, Any]) -> str:
    opening = f"  trial {trial['number']:<3} {trial['state']:<8}"
    if trial["state"] == "failed":
        return f"{opening} {trial['reason']}"
    best = f"  best {state.tuning.best_value:.4f}" if state.tuning else ""
    return f"{opening} {TASKS[state.job.fitted_for].primary} {trial['value']:.4f}  {trial['seconds']:6.1f} s{best}"
