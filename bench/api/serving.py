"""From a log of check-ins to recommendations."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.api.arguments import listed
from bench.data.source import Source, TableLike
from bench.errors import InputError
from bench.serve.fitting import Fit
from bench.serve.options import read_ids
lazy from bench.serve.recommender import Recommender


def fit(
    model: str | Path | None = None,
    *,
    dataset: TableLike | None = None,
    to: str | Path | None = None,
    task: str | None = None,
    settings_from: str | Path | None = None,
    private: str | Sequence[str] = (),
    allow: TableLike | Iterable[str] | None = None,
    min_rating: float | None = None,
    forget: Any = (),
    force: bool = False,
    target_time: bool = False,
    min_poi_checkins: int | None = None,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    untuned: bool = False,
    device: str = "auto",
    out: str | Path = "results",
    data_dir: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    pois: TableLike | None = None,
    timezone: str | None = None,
    times_are: str | None = None,
    dates: str | None = None,
    city: str | None = None,
    bbox: Sequence[float] | None = None,
    friends_before: str | None = None,
    header: str | Sequence[str] = (),
    encoding: str | None = None,
    skip_broken: bool = False,
) -> dict[str, Any]:
    """Train a model on the whole log and save it. A model that fails raises `JobError`.

    Args:
        model: A name from `models()`, or a Python file.
        to: The folder to save in.
        task: `next` or `topk`. By default it is the model's main one.
        settings_from: A saved model's folder, to fit again as that was fitted. By default it is replaced.
        private: Categories that are to be treated as homes are.
        allow: The only places that may be recommended: a table, a file with one id on each line, or a list of ids.
        min_rating: The lowest rating that is not a bad review. By default it is the middle of the scale.
        forget: Users whose data is to be removed.
        force: Accept an export that has lost much of the saved model's data. The others are those of `run`.

    Returns:
        What `fit --json` prints.

    >>> fit("markov", dataset="demo", to="saved")["task"]
    'next'
    """
    if not isinstance(model, str | Path | None):
        raise InputError("A saved model is loaded from its code. Put the class in a file, and give that file's path.")
    request = Fit(
        None if model is None else str(model),
        Source(
            dataset,
            data_dir,
            columns or {},
            pois,
            timezone,
            times_are,
            dates,
            city,
            bbox,
            friends_before,
            header,
            encoding,
            skip_broken,
        ),
        task=task,
        target_time=target_time,
        min_poi_checkins=min_poi_checkins,
        preset=preset,
        changes=settings or {},
        untuned=untuned,
        private=listed(private),
        allow=allow,
        min_rating=min_rating,
        forget=read_ids(forget),
        force=force,
    )
    return request.execute(to, settings_from, out, device)


def load(
    folder: str | Path,
    *,
    model: str | Path | None = None,
    since: TableLike | None = None,
    exclude: TableLike | Iterable[str] | None = None,
) -> Recommender:
    """A saved model, whose `recommend` gives DataFrames.

    Args:
        folder: A folder from `fit`.
        model: The model's Python file, if it is your own.
        since: Check-ins that were made after the fit.
        exclude: Places that are never to be recommended.

    >>> _ = api.fit("markov", dataset="demo", to="saved")
    >>> recommender = load("saved")
    >>> len(recommender.recommend(recommender.users[0], top=3))
    3
    """

    return Recommender(folder, model=model, since=since, exclude=exclude)
