import errno
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bench import api
from bench.errors import InputError
from bench.protocol.tasks import TASKS
from bench.run import reading
from bench.run.records import plain_fields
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
    assert Store("results").results(*Store("results").test_sets()) == []
    assert not Path("sprung").exists()


def test_a_newer_format_is_refused(town_csv, monkeypatch):
    api.run("markov", dataset=town_csv)
    monkeypatch.setattr(reading, "FORMAT_VERSION", reading.FORMAT_VERSION - 1)
    with pytest.raises(InputError, match="Upgrade poimark"):
        api.leaderboard()


def test_format_3_opens_with_its_slices_and_tuning(town_csv):
    """`format-3` holds tuned `markov` and `popularity` on the audit's town. Never regenerate it."""
    shutil.copytree(Path(__file__).parent / "format-3", "results")
    row = api.leaderboard(slices=True).iloc[0]
    assert (row["model"], row["tuning"]["trials"]) == ("markov", 4)
    assert (row["mrr"], row["slices"]["revisit"]) == pytest.approx((0.26202, 0.33828), abs=1e-5)
    assert api.run("markov", dataset=town_csv).loc[0, "settings"] == row["settings"]


def test_format_2_opens_with_its_slices_and_tuning(town_csv):
    """`format-2` holds tuned `markov` and `popularity` on the audit's town. Never regenerate it."""
    shutil.copytree(Path(__file__).parent / "format-2", "results")
    row = api.leaderboard(slices=True).iloc[0]
    assert (row["model"], row["tuning"]["trials"], row["coverage@10"]) == ("markov", 4, 1)
    assert row["slices"]["revisit"] == pytest.approx(0.33828, abs=1e-5)
    assert (row["outdated"], row["slices"]["unseen POI"]) == (True, 0)
    assert api.compare("markov", "popularity", metric="km@1").loc[0, "value_a"] == pytest.approx(row["km@1"])
    assert api.run("markov", dataset=town_csv).loc[0, "settings"] == row["settings"]


def test_format_1_opens_and_its_answers_give_its_metrics():
    """`format-1` holds `frequency` on the audit's town, as the first release stored it. Never regenerate it."""
    stored = Store(shutil.copytree(Path(__file__).parent / "format-1", "results"))
    assert sorted(test_set.task for test_set in stored.test_sets()) == ["ctr", "next", "topk"]
    for test_set in stored.test_sets():
        (result,) = stored.results(test_set)
        (as_written,) = stored.results_as_written(test_set)
        assert result.metrics == pytest.approx(as_written.metrics)
    assert api.leaderboard()["model"].tolist() == ["frequency"] * 3
    stored.save(replace(test_set, slice_names=["every"], slices=np.ones((1, len(test_set.query)), bool)), result)
    assert api.leaderboard(slices=True).loc[0, "slices"] == pytest.approx(
        {"every": result.metrics[TASKS[test_set.task].primary]}
    )


def test_a_study_of_format_2_gives_up_its_pinned_settings(town_csv):
    """`format-2-pinned` is `tune markov --set smoothing=7 --trials 1` on the audit's town. Never regenerate it."""
    shutil.copytree(Path(__file__).parent / "format-2-pinned", "results")
    assert [each.pinned for each in Store("results").tunings()] == [{"smoothing": 7}]
    assert api.run("markov", dataset=town_csv).loc[0, "tuning"] == {}
    assert api.run("markov", dataset=town_csv, settings={"smoothing": 7}).loc[0, "tuning"]["trials"] == 1


@pytest.fixture(scope="module")
def whole(town_csv, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    api.tune("markov", dataset=town_csv, trials=2, out=folder)
    api.run(["markov", "popularity"], dataset=town_csv, out=folder)
    return folder


def everything(folder):
    """Each record of a store as plain values, by the file that it came from."""
    stored = Store(folder)

    def plain(record):
        arrays = {name: each.tobytes() for name, each in vars(record).items() if isinstance(each, np.ndarray)}
        return plain_fields(record) | arrays

    found = {("tuning", each.study): plain(each) for each in stored.tunings()}
    for test_set in stored.test_sets():
        found |= {
            ("board", test_set.id): plain(test_set),
            ("portrait", test_set.id): stored.dataset_statistics(test_set),
        }
        found |= {("result", test_set.id, each.key): plain(each) for each in stored.results(test_set)}
    found |= {("memo", path.stem): stored.recall(path.stem, dict) for path in folder.glob(".memo/*")}
    return {name: record for name, record in found.items() if record is not None}


def assert_damage_is_harmless(whole, expected, path, position, mask, caplog):
    original = path.read_bytes()
    damaged = bytearray(original)
    damaged[position % len(original)] ^= mask
    caplog.clear()
    path.write_bytes(damaged)
    try:
        found = everything(whole)
    finally:
        path.write_bytes(original)
    assert all(record == expected[name] for name, record in found.items())
    assert found.keys() == expected.keys() or path.name in caplog.text


def stored_files(folder):
    return sorted(path for path in folder.rglob("*") if path.suffix in (".npz", ".json"))


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(choice=st.integers(0, 99), position=st.integers(-400, 50_000), mask=st.integers(1, 255))
def test_with_any_one_byte_damaged_a_record_is_whole_or_reported(whole, caplog, choice, position, mask):
    files = stored_files(whole)
    assert_damage_is_harmless(whole, everything(whole), files[choice % len(files)], position, mask, caplog)


@pytest.mark.full
def test_every_byte_of_a_result_and_its_board_is_covered(whole, caplog):
    rng, expected = np.random.default_rng(0), everything(whole)
    for path in [*whole.glob("*-next-*/markov.*.npz"), *whole.glob("*-next-*/board.npz")]:
        for position in range(path.stat().st_size):
            assert_damage_is_harmless(whole, expected, path, position, 1 << int(rng.integers(8)), caplog)


def test_a_record_comes_back_as_it_was_saved(whole):
    source, copy = Store(whole), Store("copy")
    for test_set in source.test_sets():
        copy.adopt(test_set, source.results(test_set), source)
    copied = everything(Path("copy"))
    assert copied == {name: each for name, each in everything(whole).items() if name[0] not in ("memo", "tuning")} != {}


def test_short_answers_and_an_empty_memo_are_reported_and_made_again(town_csv, caplog):
    mrr = api.run("markov", dataset=town_csv)["mrr"].item()
    (path,) = Path("results").glob("*/markov.*")
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {"answers": arrays["answers"][:-1]})
    for memo in Path("results/.memo").iterdir():
        memo.write_text("{}")
    assert api.run("markov", dataset=town_csv)[["mrr", "reused"]].to_numpy().tolist() == [[mrr, False]]
    assert caplog.text.count("is damaged") == 2


def test_a_renamed_folder_opens_and_a_copy_counts_once(town_csv):
    api.run("markov", dataset=town_csv)
    (folder,) = Path("results").glob("town-*")
    (result,) = folder.glob("markov.*")
    shutil.copy(result, result.with_name("markov.copy.npz"))
    shutil.copytree(folder.rename("results/for the paper"), "results/backup")
    assert api.run("markov", dataset=town_csv)["reused"].tolist() == [True]
    api.run("frequency", dataset=town_csv, tasks="next")
    assert api.leaderboard(slices=True).set_index("model")["seeds"].to_dict() == {"markov": 1, "frequency": 1}
    assert not folder.exists()


def test_metrics_come_from_the_stored_ranks(town_csv):
    mrr = api.run("markov", dataset=town_csv)["mrr"].item()
    stored = Store("results")
    (test_set,) = stored.test_sets()
    stored.save(test_set, replace(*stored.results(test_set), metrics={"mrr": 1.0}))
    assert api.leaderboard()["mrr"].item() == mrr
