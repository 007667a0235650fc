"""A fitted model's exhibits, and statistics of the dataset, as JSON. Neither holds an id or a check-in's position."""

from typing import Any

import numpy as np

from bench.data.ingest.dates import DAY
from bench.data.ingest.times import by_hour
from bench.kit import Checkins, Model, Queries
from bench.kit.exhibits import CaseStudy, Embeddings, Facts
from bench.kit.geo import KM_PER_DEGREE
from bench.protocol.problem import Problem
from bench.protocol.rows import TEST, TRAIN, VALIDATION
lazy from bench.evaluate.scoring import score_matrix

_CATEGORIES, _POIS_PER_CATEGORY = 6, 120
_ANSWERS = 5
_TRIP = range(3, 9)
_MAP_CELLS = 60
_PERIODS = 60
_LEAST_IN_CELL = 3


def exhibits_of(model: Model, problem: Problem) -> list[dict[str, Any]]:
    target = _typical_target(problem)
    query = problem.test.queries[problem.test.query[target : target + 1]]
    found = list[dict[str, Any]]()
    for exhibit in model.exhibits(problem.train, query):
        match exhibit:
            case Facts(title, rows):
                figures = {name: {key: float(value) for key, value in row.items()} for name, row in rows.items()}
                found.append({"kind": "facts", "title": title, "rows": figures})
            case Embeddings(title, views):
                found.append({"kind": "embeddings", "title": title, **_projected(views, problem.train)})
            case CaseStudy(title) if not problem.task.asks_for_new_pois and not np.isnan(query.log.lat[query.last[0]]):
                layers = _case_layers(exhibit, model, query, problem.test.rows[target])
                found.append({"kind": "case", "title": title, "layers": layers})
    return found


def dataset_statistics_of(problem: Problem) -> dict[str, Any]:
    log = problem.split.log
    edges = np.histogram_bin_edges(log.time, _PERIODS)
    parts = [np.histogram(log.time[problem.split.rows(part)], edges)[0].tolist() for part in (TRAIN, VALIDATION, TEST)]
    dataset_statistics = {"days": (edges / DAY).tolist(), "parts": parts, "by_hour": by_hour(log.local_time).tolist()}
    dataset_statistics |= {"checkins": len(log), "users": int(log.user.max()) + 1}
    if (placed := ~np.isnan(log.lat)).any():
        positions = np.column_stack([log.lat[placed], log.lon[placed]])
        bounds = np.quantile(positions, [0.01, 0.99], axis=0).T + np.array([-1e-3, 1e-3])
        cell = np.floor((positions - bounds[:, 0]) / np.diff(bounds).T * _MAP_CELLS).astype(np.int64)
        inside = ((cell >= 0) & (cell < _MAP_CELLS)).all(axis=1)
        visits = np.unique(log.user[placed][inside] * _MAP_CELLS**2 + cell[inside] @ [_MAP_CELLS, 1])
        visitors = np.bincount(visits % _MAP_CELLS**2, minlength=_MAP_CELLS**2).reshape(_MAP_CELLS, -1)
        dataset_statistics |= {
            "bounds": bounds.round(3).tolist(),
            "visitors": (visitors * (visitors >= _LEAST_IN_CELL)).tolist(),
        }
    return dataset_statistics


def _typical_target(problem: Problem) -> int:
    """The middle one of those that a model could get right after a short trip. No model's answer has a say."""
    test = problem.test
    listed = test.poi < problem.train.n_pois
    suitable = listed & np.isin(test.queries.depth(within_trajectory=True)[test.query], _TRIP)
    choices = np.flatnonzero(suitable if suitable.any() else listed)
    return int(choices[len(choices) // 2])


def _projected(views: Any, train: Checkins) -> dict[str, Any]:
    """The most visited POIs of the largest categories, on the first two principal axes of their directions."""
    category = train.catalogue.category
    names = (*train.catalogue.category_names, "no category")
    by_visitors = np.argsort(-train.visitors, kind="stable")
    largest = np.argsort(-np.bincount(category), kind="stable")[: min(_CATEGORIES, len(np.unique(category)))]
    groups = [by_visitors[category[by_visitors] == each][:_POIS_PER_CATEGORY] for each in largest]
    panels = {}
    for name, vectors in views.items():
        chosen = np.asarray(vectors, float)[np.concatenate(groups)]
        chosen /= np.linalg.norm(chosen, axis=1, keepdims=True) + 1e-12
        left, scale, _ = np.linalg.svd(np.pad(chosen - chosen.mean(axis=0), (0, 1)), full_matrices=False)
        panels[name] = (left * scale)[:-1, :2].round(3).tolist()
    return {"panels": panels, "groups": [[names[each], len(pois)] for each, pois in zip(largest, groups, strict=True)]}


def _case_layers(case: CaseStudy, model: Model, query: Queries, truth: int) -> list[dict[str, Any]]:
    log, places = query.log, query.log.catalogue
    at = np.column_stack([log.lat, log.lon])
    top = np.argsort(-score_matrix(model, query)[0], kind="stable")[:_ANSWERS]
    origin = at[query.last[0]]

    def layer(role: str, name: str, positions: np.ndarray, weights: np.ndarray | None = None) -> dict[str, Any]:
        north, east = ((positions - origin) * KM_PER_DEGREE * [1, np.cos(np.radians(origin[0]))]).round(2).T.tolist()
        return {
            "role": role,
            "name": name,
            "east": east,
            "north": north,
            "weights": weights is not None and weights.tolist(),
        }

    return [
        *(layer("model", each.name, each.positions, each.weights) for each in case.layers),
        layer("trajectory", "trajectory", at[query.history(within_trajectory=True).values]),
        layer("answers", f"top {len(top)} answers", np.column_stack([places.lat[top], places.lon[top]])),
        layer("truth", "truth", at[truth : truth + 1]),
    ]
