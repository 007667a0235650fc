import errno
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bench import api
from bench.errors import InputError
from bench.evaluate.metrics import PRIMARY, ctr_metrics, ranking_metrics
from bench.run import store
from bench.run.store import Store


def snapshot():
    return {path: path.read_bytes() for path in Path("results").glob("[!.]*/*")}


def test_a_full_disk_leaves_the_store_intact(town_csv, monkeypatch):
    api.run("markov", dataset=town_csv)
    before = snapshot()

    def half_write(file, **_):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez_compressed", half_write)
    with pytest.raises(InputError, match="No space left"):
        api.run("markov", dataset=town_csv, force=True)
    assert snapshot() == before


def test_a_damaged_result_is_made_again(town_csv, caplog):
    api.run("markov", dataset=town_csv)
    (path,) = Path("results").glob("*/markov.*")
    path.write_bytes(path.read_bytes()[:300])
    assert api.run("markov", dataset=town_csv)["reused"].tolist() == [False]
    assert "damaged" in caplog.text


def test_pickled_content_is_never_loaded(town_csv):
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung"),)

    api.run("markov", dataset=town_csv)
    np.savez(*Path("results").glob("*/markov.*"), json=np.array([Trap()]))
    assert Store("results").results(*Store("results").boards()) == []
    assert not Path("sprung").exists()


def test_a_newer_format_is_refused(town_csv, monkeypatch):
    api.run("markov", dataset=town_csv)
    monkeypatch.setattr(store, "FORMAT_VERSION", store.FORMAT_VERSION - 1)
    with pytest.raises(InputError, match="Upgrade poimark"):
        api.leaderboard()


def test_format_2_opens_with_its_slices_and_tuning(town_csv):
    """`format-2` holds tuned `markov` and `popularity` on the audit's town. Never regenerate it."""
    shutil.copytree(Path(__file__).parent / "format-2", "results")
    row = api.leaderboard(slices=True).iloc[0]
    assert (row["model"], row["tuning"]["trials"], row["coverage@10"]) == ("markov", 4, 1)
    assert row["slices"]["revisit"] == pytest.approx(0.33828, abs=1e-5)
    assert api.compare("markov", "popularity", metric="km@1").loc[0, "value_a"] == pytest.approx(row["km@1"])
    assert api.run("markov", dataset=town_csv).loc[0, "settings"] == row["settings"]


def test_format_1_opens_and_its_answers_give_its_metrics():
    """`format-1` holds `frequency` on the audit's town, as the first release stored it. Never regenerate it."""
    stored = Store(shutil.copytree(Path(__file__).parent / "format-1", "results"))
    assert sorted(board.task for board in stored.boards()) == ["ctr", "next", "topk"]
    for board in stored.boards():
        (result,) = stored.results(board)
        if board.task == "ctr":
            assert ctr_metrics(result.answers, board.query, result.threshold) == pytest.approx(result.metrics)
        else:
            assert ranking_metrics(board.task, result.answers, board.query) == pytest.approx(result.metrics)
    assert api.leaderboard()["model"].tolist() == ["frequency"] * 3
    stored.save(replace(board, slice_names=["every"], slices=np.ones((1, len(board.query)), bool)), result)
    assert api.leaderboard(slices=True).loc[0, "slices"] == pytest.approx(
        {"every": result.metrics[PRIMARY[board.task]]}
    )
