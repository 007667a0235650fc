"""What `run` shows while it works: a bar, the time left, and each result as it comes."""

import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from bench.evaluate.metrics import PRIMARY
from bench.run.plan import Job
from bench.run.records import Result
from bench.run.runner import Run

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


def watch(run: Run, console: Console) -> None:
    """Execute the run."""
    dataset, jobs = run.dataset, len(run.pending)
    console.print(
        f"{dataset.name} ({dataset.origin}): {len(dataset.log):,} check-ins. Jobs to run: {jobs}. "
        f"Results reused from {run.store.root}: {sum(result.reused for result in run.results)}."
    )
    estimate = TimeLeft(sum(job.cost for job in run.pending), len(dataset.log))
    start = last_line = time.monotonic()

    def done_cost() -> float:
        return estimate.total_cost - sum(job.cost for job in run.pending)

    def time_left(cost: float) -> str:
        return f"about {_duration(estimate.seconds(cost, time.monotonic() - start))} left"

    def on_progress(job: Job, share: float, text: str) -> None:
        nonlocal last_line
        name, cost = f"{job.contestant.entry.name}, {job.fitted_for}", done_cost() + share * job.cost
        bars.update(
            whole,
            completed=cost,
            description=f"job {jobs - len(run.pending) + 1}/{jobs}",
            text=time_left(cost),
        )
        bars.update(current, completed=share, description=name, text=text)
        if not console.is_terminal and time.monotonic() - last_line > _LOG_EVERY_SECONDS:
            last_line = time.monotonic()
            console.print(f"  … {name}: {text}; {time_left(cost)}")

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    status = TextColumn("{task.fields[text]}", markup=False)
    with Progress(*columns, status, console=console, transient=True, disable=not console.is_terminal) as bars:
        whole = bars.add_task("", total=estimate.total_cost, text="")
        current = bars.add_task("", total=1, text="")
        for results in run.execute(on_progress):
            for result in results:
                console.print(_line(result), style="red" if result.status == "failed" else "")
            if results[0].traceback:
                console.print(results[0].traceback, style="dim")
            last_line = time.monotonic()
            bars.reset(current)


def _line(result: Result) -> str:
    opening = f"{result.title:<12} {result.task:<4} seed {result.seed}"
    if result.status != "ok":
        return f"{opening}  {result.status}: {result.reason}"
    metric = PRIMARY[result.task]
    return f"{opening}  {metric:>9} {result.metrics[metric]:.4f}  fitted in {result.fit_seconds:.1f} s"


def _duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"
