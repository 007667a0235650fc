"""`probe.py ORDERS OUT` fits models briefly with the code of the tree that this file lies in, and keeps their scores.

ORDERS is a JSON object with each model's settings by task. Those that it lacks are the model's defaults.
"""

import importlib.util
import json
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
_BRIEF = {"epochs": 2, "batch_size": 256, "mixed_precision": False, "examples": 16}
_QUERIES = 48


def use_this_tree():
    """Otherwise the installed poimark would be imported."""
    sys.path[:0] = [str(ROOT), str(ROOT / "tests")]
    for folder in ("models", "baselines"):
        spec = importlib.util.spec_from_file_location(f"poimark_{folder}", ROOT / folder / "__init__.py")
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])


def problems():
    """A small city with friends, and times to the hour, so that some are equal."""
    import pandas as pd

    from bench.data.datasets import Dataset
    from bench.data.demo import simulate_city
    from bench.data.log import build_log
    from bench.protocol.problem import make_problem
    from bench.protocol.registry import choose_protocol

    log = simulate_city(users=60, venues=120, days=28)
    users, pois, categories = map(np.array, (log.user_ids, log.poi_ids, log.category_names))
    rows = {"user": users[log.user], "poi": pois[log.poi], "category": categories[log.category]}
    rows |= {"time": log.time // 3600 * 3600, "offset": log.offset, "lat": log.lat, "lon": log.lon}
    friends = pd.DataFrame(users[log.friends], columns=["user", "friend"])
    city = Dataset("city", "simulated", build_log(pd.DataFrame(rows), friends), keeps_friends=True)
    return {
        "next": make_problem(city, choose_protocol(min_poi_checkins=2), "next"),
        "next, published, with the target's time": make_problem(city, choose_protocol("published", 1, True), "next"),
        "topk": make_problem(city, choose_protocol(min_poi_checkins=2), "topk"),
    }


def probe(name, problem, given, folder):
    """The settings that were used, and the scores and grades that they gave."""
    from bench.evaluate.evaluation import evaluate
    from bench.evaluate.harness import Harness
    from bench.evaluate.scoring import score_matrix
    from bench.registry import find_model
    from bench.registry.info import build_model, build_retriever, describe
    from support import make_tiny_language_model

    spec = find_model(name)
    settings = describe(spec, "default", _BRIEF | given, problem.task.name).settings
    backbone = {"backbone": make_tiny_language_model(folder)} if "backbone" in settings else {}
    model = build_model(spec, settings | backbone)
    harness = Harness(model, problem, retriever=build_retriever(model))
    harness.fit(0)
    arrays = {"scores": score_matrix(model, problem.test.sample(_QUERIES).queries)}
    for task, evaluation in evaluate(harness.predict(), problem).items():
        answers = evaluation.ranks if len(evaluation.ranks) else evaluation.pair_scores
        arrays |= {f"{task} answers": answers, f"{task} sums": evaluation.user_sums}
    return settings, arrays


def main(orders, folder):
    from bench.protocol.tasks import TASKS
    from bench.registry import find_model

    used, found = {}, problems()
    for name, given in orders.items():
        tasks = {TASKS[task].fitted_for for task in find_model(name).load().tasks}
        for title, problem in found.items():
            if problem.task.name in tasks:
                settings, arrays = probe(name, problem, given.get(title, {}), folder)
                np.savez(folder / f"{name}.{title}.npz", **arrays)
                used.setdefault(name, {})[title] = settings
    (folder / "settings.json").write_text(json.dumps(used))


if __name__ == "__main__":
    use_this_tree()
    main(json.loads(sys.argv[1]), Path(sys.argv[2]))
