"""Carries out a request to fit: validation chooses the epochs, and the whole log gives the weights."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from bench.data.datasets import Dataset
from bench.data.source import Source, TableLike
from bench.errors import InputError
from bench.protocol.registry import find_protocol
from bench.registry import ModelSpec
from bench.run.machine import Device, find_device
from bench.run.plan import plan_jobs
from bench.run.processes import call_isolated, call_named
from bench.run.request import Request
from bench.run.resolving import ResolvedModel, on_main_tasks, resolve_models
from bench.run.store import Store
from bench.serve.export import Export, read_export
from bench.serve.history import History
from bench.serve.saved import FILE_NAME, PREVIOUS, DamagedModelError, Recipe, Saved
from bench.serve.summary import summarise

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
    allow: TableLike | Iterable[str] | None = None
    """The owner's list of the places that may be recommended."""
    min_rating: float | None = None
    forget: Sequence[str] = ()
    """Users whose check-ins are to be removed."""
    force: bool = False
    """Whether to accept an export that has lost much of the saved model's data."""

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
        replaced = _saved_in(folder)
        if settings_from:
            is_in_place = Path(settings_from).expanduser().resolve() == folder.resolve()
            earlier = replaced if replaced and is_in_place else Saved.read(Path(settings_from))
            spec, recipe, export, history = self._recall(earlier)
        else:
            spec, recipe, export, history = self._choose(replaced, Store(out), machine, progress)
        report = partial(progress, "fitting on all check-ins")
        recipe, weights = _in_worker("learn_all", spec, recipe, history.learned, machine, progress=report)
        saved = Saved(recipe, history, weights)
        keeps_previous = replaced is not None and not self.forget
        saved.write(folder, keeps_previous)
        if self.forget:
            (folder / PREVIOUS / FILE_NAME).unlink(missing_ok=True)
        return summarise(saved, folder, export.dataset.name, keeps_previous)

    def _choose(
        self, replaced: Saved | None, store: Store, device: Device, progress: StageProgress
    ) -> tuple[ModelSpec, Recipe, Export, History]:
        """The settings that `run` would use, and the epochs that validation picks."""
        request, resolved = self._enter(store)
        export = read_export(self.source, replaced, is_refit=False, forget=self.forget)
        recipe = Recipe(
            model=resolved.spec.name,
            task="",
            settings={},
            target_time=self.target_time,
            min_poi_checkins=request.protocol.min_poi_checkins,
            private=[],
            reading={},
        )
        recipe, liked, history = self._take_in(export, recipe)
        (job,) = plan_jobs(request, [resolved], replace(liked, keeps_friends=True), device, store)
        if job.tuning:
            logging.getLogger("poimark").warning("Using tuned settings. --untuned leaves them out.")
        recipe = replace(recipe, task=job.fitted_for, settings=job.info.settings)
        report = partial(progress, "choosing the epochs")
        recipe = _in_worker("choose_epochs", resolved.spec, recipe, job.problem, device, progress=report)
        return resolved.spec, recipe, export, history

    def _enter(self, store: Store) -> tuple[Request, ResolvedModel]:
        if self.model is None:
            raise InputError("Name a model. `python -m bench list` shows them.")
        if self.task == "ctr":
            raise InputError("fit takes a ranking task: --task next or --task topk.")
        request = Request(
            models=[self.model],
            source=self.source,
            tasks=[self.task] if self.task else [],
            protocol=find_protocol().with_options(min_poi_checkins=self.min_poi_checkins, target_time=self.target_time),
            preset=self.preset,
            changes=self.changes,
            tuned=not self.untuned,
        )
        (resolved,) = on_main_tasks(request, resolve_models(request, store))
        return request, resolved

    def _recall(self, earlier: Saved) -> tuple[ModelSpec, Recipe, Export, History]:
        """A saved model's settings, epochs and way of reading."""
        chosen = (self.task, self.target_time, self.min_poi_checkins, self.changes, self.untuned)
        if any(chosen) or self.preset != "default":
            raise InputError("--settings-from takes the task and settings from the saved model. Give no others.")
        spec = earlier.recipe.spec(self.model)
        has_news = self.source.dataset is not None or self.allow is not None or self.min_rating is not None
        if not (has_news or self.forget or self.private) and _in_worker("is_current", spec, earlier):
            raise InputError("--settings-from needs the new export: give --dataset.")
        source = replace(self.source, **(earlier.recipe.reading | self.source.conventions))
        export = read_export(source, earlier, is_refit=True, forget=self.forget)
        recipe, _, history = self._take_in(export, replace(earlier.recipe, validation={}))
        return spec, recipe, export, history

    def _take_in(self, export: Export, recipe: Recipe) -> tuple[Recipe, Dataset, History]:
        recipe = export.completed(recipe, self.private, self.min_rating)
        return recipe, *export.take_in(recipe, self.allow, self.force)


def _in_worker(function: str, *arguments: Any, **options: Any) -> Any:
    return call_isolated(call_named, f"{_LEARNING}:{function}", *arguments, **options)


def _saved_in(folder: Path) -> Saved | None:
    """The model that a fit into this folder would replace. A damaged one is nothing to keep."""
    try:
        return Saved.read(folder) if (folder / FILE_NAME).is_file() else None
    except DamagedModelError:
        return None


def _check_writable(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"Cannot save to {folder}: {error.strerror}.") from error
