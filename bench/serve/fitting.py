"""Carries out a request to fit: validation chooses the epochs, and the whole log gives the weights."""

import logging
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from bench.data.datasets import Dataset, load_dataset
from bench.data.source import Source
from bench.errors import InputError
from bench.protocol.options import Protocol
from bench.protocol.split import whole_log
from bench.registry import Entry
from bench.run.contestants import enter_models, on_main_tasks
from bench.run.machine import Device, find_device
from bench.run.plan import plan_jobs
from bench.run.processes import call_isolated, call_named
from bench.run.request import Request
from bench.run.store import Store
from bench.serve.history import History
from bench.serve.privacy import check_categories, private_pois
from bench.serve.saved import Recipe, Saved

StageProgress = Callable[[str, float, str], None]
_LEARNING = "bench.serve.learning"


@dataclass(frozen=True)
class Fit:
    """What the user asked to fit."""

    model: str | None
    source: Source
    task: str | None = None
    target_time: bool = False
    min_poi_checkins: int | None = None
    preset: str = "default"
    changes: Mapping[str, Any] = field(default_factory=dict)
    untuned: bool = False
    private: Sequence[str] = ()

    def execute(
        self,
        to: str | Path | None,
        settings_from: str | Path | None,
        out: str | Path,
        device: str,
        progress: StageProgress = lambda *_: None,
    ) -> dict[str, Any]:
        """Fit and save, and return a summary. A model that fails raises `JobError`."""
        if not (folder := to or settings_from):
            raise InputError("Name the folder to save in: --to DIR.")
        folder, machine = Path(folder).expanduser(), find_device(device)
        _check_writable(folder)
        chosen = self._recall(Path(settings_from)) if settings_from else self._choose(Store(out), machine, progress)
        return _fit_all(*chosen, folder, machine, progress)

    def _choose(self, store: Store, device: Device, progress: StageProgress) -> tuple[Entry, Recipe, Dataset]:
        """The settings that `run` would use, and the epochs that validation picks."""
        if self.model is None:
            raise InputError("Name a model. `python -m bench list` shows them.")
        if self.task == "ctr":
            raise InputError("fit takes a ranking task: --task next or --task topk.")
        protocol = Protocol.named("strict", self.min_poi_checkins, self.target_time)
        request = Request(
            models=[self.model],
            source=self.source,
            tasks=[self.task] if self.task else [],
            protocol=protocol,
            preset=self.preset,
            changes=self.changes,
            tuned=not self.untuned,
        )
        (contestant,) = on_main_tasks(request, enter_models(request, store))
        dataset = replace(load_dataset(self.source), keeps_friends=True)
        check_categories(self.private, dataset.log.category_names)
        (job,) = plan_jobs(request, [contestant], dataset, device, store)
        if job.tuning:
            logging.getLogger("poimark").warning("Using tuned settings. --untuned leaves them out.")
        order = {"dates": dataset.reading.date_order} if dataset.reading.date_order else {}
        recipe = Recipe(
            model=contestant.entry.name,
            task=job.fitted_for,
            settings=job.description.settings,
            target_time=self.target_time,
            min_poi_checkins=protocol.min_poi_checkins,
            private=list(self.private),
            reading=self.source.conventions | order,
        )
        arguments = (contestant.entry, recipe, job.problem, device)
        report = partial(progress, "choosing the epochs")
        return (
            contestant.entry,
            call_isolated(call_named, f"{_LEARNING}:choose_epochs", *arguments, progress=report),
            dataset,
        )

    def _recall(self, folder: Path) -> tuple[Entry, Recipe, Dataset]:
        """A saved model's settings, epochs and way of reading."""
        if self.source.dataset is None:
            raise InputError("--settings-from needs the new export: give --dataset.")
        if replace(self, private=()) != Fit(self.model, self.source):
            raise InputError("--settings-from takes the task and settings from the saved model. Give no others.")
        recipe = Saved.read(folder).recipe
        entry, reading = recipe.entry(self.model), recipe.reading | self.source.conventions
        dataset = load_dataset(replace(self.source, **reading))
        check_categories(self.private, dataset.log.category_names)
        return entry, replace(recipe, reading=reading, private=sorted({*recipe.private, *self.private})), dataset


def _fit_all(
    entry: Entry, recipe: Recipe, dataset: Dataset, to: Path, device: Device, progress: StageProgress
) -> dict[str, Any]:
    log, numbering = whole_log(dataset, Protocol(min_poi_checkins=recipe.min_poi_checkins))
    report = partial(progress, "fitting on all check-ins")
    tree, weights = call_isolated(call_named, f"{_LEARNING}:learn_all", entry, recipe, log, device, progress=report)
    private = private_pois(dataset.log, recipe.private)[numbering.pois]
    Saved(recipe, History.of(dataset.log, log, numbering), private, tree, weights).write(to)
    sizes = {"checkins": len(log), "users": log.n_users, "pois": log.n_pois, "private_pois": int(private.sum())}
    return {"folder": str(to), "dataset": dataset.name, **vars(recipe), **sizes, "refits_on_load": tree is None}


def _check_writable(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"Cannot save to {folder}: {error.strerror}.") from error
