import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from bench.audit.town import planted_town
from bench.data.datasets import load_dataset
from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from support import make_tiny_language_model, model_of

_DATA = Path(os.environ["POIMARK_DATA"]).resolve() if os.environ.get("POIMARK_DATA") else None
_QUICK = (
    "tests/baselines/test_simple",
    "tests/data/",
    "tests/evaluate/test_metrics",
    "tests/evaluate/test_scoring",
    "tests/evaluate/test_slices",
    "tests/kit/",
    "tests/models/test_haunt",
    "tests/protocol/",
    "tests/report/test_leaderboard",
    "tests/run/test_store",
)
_FULL_TIMEOUT_SECONDS = 3600


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The quick tier has the core's own tests, less those on real data. Slow tests get a longer time-out."""
    for item in items:
        if item.get_closest_marker("full"):
            item.add_marker(pytest.mark.timeout(_FULL_TIMEOUT_SECONDS))
        elif item.nodeid.startswith(_QUICK) and "real_data" not in item.fixturenames:
            item.add_marker(pytest.mark.quick)


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    """No test reads the user's data or cache, or writes into the checkout."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POIMARK_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("POIMARK_DATA", raising=False)


@pytest.fixture(scope="session")
def real_data():
    def find(name):
        if _DATA is None or not (_DATA / name).exists():
            pytest.skip(f"POIMARK_DATA does not hold {name}")
        return _DATA / name

    return find


@pytest.fixture(scope="session")
def nyc(real_data):
    return load_dataset("nyc", real_data("dataset_TSMC2014_NYC.txt").parent)


@pytest.fixture(scope="session")
def town():
    return {task: make_problem(planted_town(), choose_protocol(min_poi_checkins=2), task) for task in ("next", "topk")}


@pytest.fixture(scope="session")
def town_csv(tmp_path_factory):
    log, path = planted_town().log, tmp_path_factory.mktemp("data") / "town.csv"
    names = {"user": log.user_ids, "poi": log.poi_ids, "category": log.category_names}
    columns = {column: [ids[number] for number in getattr(log, column)] for column, ids in names.items()}
    pd.DataFrame(columns | {"time": log.time, "lat": log.lat, "lon": log.lon}).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def awkward_csv(town_csv):
    """The town with what real data has besides: check-ins in the same second, and one very long history."""
    rows, rng = pd.read_csv(town_csv), np.random.default_rng(0)
    tied = rows.sample(60, random_state=0).assign(poi=rng.choice(rows["poi"], 60))
    busy = rows.sample(400, random_state=1).assign(user=999)
    busy["time"] += 1
    pd.concat([rows, tied, busy]).to_csv(path := town_csv.with_name("awkward.csv"), index=False)
    return path


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture(scope="session")
def tiny_language_model(tmp_path_factory):
    pytest.importorskip("transformers")
    pytest.importorskip("peft")
    return make_tiny_language_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def offline(name, request):
    """Settings that spare a language model its download."""
    has_backbone = "backbone" in type(model_of(name).settings).model_fields
    return {"backbone": request.getfixturevalue("tiny_language_model"), "examples": 16} if has_backbone else {}
