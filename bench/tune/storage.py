"""Opening a study so that it can be continued, whatever ended the last command."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from filelock import FileLock, Timeout
from optuna.storages import BaseStorage, RDBStorage
from optuna.trial import TrialState
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from bench.data.hashing import digest
from bench.errors import InputError

_BUSY_SECONDS = 120


def default_storage(folder: Path) -> str:
    return URL.create("sqlite", database=str(folder.resolve() / "studies.db")).render_as_string()


def connect(url: str, folder: Path) -> BaseStorage:
    options = {"connect_args": {"timeout": _BUSY_SECONDS}} if url.startswith("sqlite") else {}
    try:
        # Two commands must not both create the tables.
        with _lock(folder, "storage"):
            return RDBStorage(url, engine_kwargs=options)
    except (SQLAlchemyError, ImportError, OSError, RuntimeError, ValueError) as error:
        # The address is left out, since it may hold a password.
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(
            f"Cannot open the studies: {cause}. --storage takes a URL like sqlite:///studies.db."
        ) from error


@contextmanager
def open_study(storage: BaseStorage, name: str, folder: Path) -> Iterator[optuna.Study]:
    """One command at a time holds a study, so any trial found running was cut short, and is queued again."""
    lock = _lock(folder, name)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        logging.getLogger("poimark").warning("Another command is working on %s. Waiting for it.", name)
        lock.acquire()
    try:
        study = optuna.create_study(storage=storage, study_name=name, direction="maximize", load_if_exists=True)
        _requeue(storage, study)
        try:
            yield study
        finally:
            _requeue(storage, study)
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(f"Cannot write to the study {name}: {cause}. Its finished trials are kept.") from error
    finally:
        lock.release()


def files_of(storage: BaseStorage, name: str) -> dict[str, str]:
    """The files that the trials of a study have read. There are none if it does not exist."""
    try:
        return storage.get_study_user_attrs(storage.get_study_id_from_name(name)).get("files", {})
    except KeyError:
        return {}


def _requeue(storage: BaseStorage, study: optuna.Study) -> None:
    """A trial keeps its number and parameters, so the study goes on as if it had never stopped."""
    study_id = storage.get_study_id_from_name(study.study_name)
    for trial in study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
        trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
        storage.set_trial_state_values(trial_id, TrialState.WAITING)


def _lock(folder: Path, name: str) -> FileLock:
    (folder / ".locks").mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".locks" / digest(name))
