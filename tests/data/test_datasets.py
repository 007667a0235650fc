from pathlib import Path

import numpy as np
import pytest

from bench import api
from bench.data.datasets import load_dataset
from bench.data.demo import simulate_city
from bench.data.ingest.times import by_hour
from bench.data.registry import builtin_datasets, expand_groups, find_dataset
from bench.errors import InputError
from bench.kit.geo import distance_km
from bench.report import citations

FILE = "dataset_TSMC2014_NYC.txt"
ROWS = (
    "1\tv1\tc1\tCafé\t40.7\t-74.0\t-240\tTue Apr 03 18:00:09 +0000 2012\r\n"
    "2\tv2\tc2\tCafé\t40.8\t-73.9\t-300\tSat Dec 01 00:00:00 +0000 2012\r\n"
).encode("latin-1")


CITIES = {
    "nyc": (227_428, 1083, 38_333),
    "petaling-jaya": (153_543, 18_346, 18_618),
    "gowalla-nyc": (138_957, 7115, 21_509),
    "gowalla-ca-tail": (48_104, 1704, 7967),
    "phoenix": (22_619, 1623, 2441),
}


@pytest.mark.parametrize("name", CITIES)
def test_a_city_has_its_counts_and_sleeps_at_night(name, real_data):
    paths = [real_data(file.name) for file in find_dataset(name).files]
    dataset = load_dataset(name, paths[0].parent)
    log = dataset.log
    assert (dataset.origin, len(log), len(log.user_ids), len(log.poi_ids)) == ("official", *CITIES[name])
    assert 2 <= by_hour(log.time + log.offset).argmin() <= 5


def test_names_of_groups_and_families():
    assert sorted(expand_groups(["Cities", "demo"])) == sorted([*CITIES, "demo"])
    assert find_dataset("steps:São Paulo").files[1].name == "sao_paulo_checkins_validation.csv"
    with pytest.raises(InputError, match="Did you mean 'steps:tokyo'"):
        find_dataset("steps:tokio")
    with pytest.raises(InputError, match="several datasets"):
        load_dataset("cities")


def test_every_citation_has_an_entry():
    entries = Path(citations.__file__).with_name("references.bib").read_text("utf-8")
    keys = {key for spec in builtin_datasets().values() for key in spec.citations}
    assert [key for key in keys if f"{{{key}," not in entries] == []


def test_a_city_of_massive_steps_has_its_own_split_and_its_clock(tmp_path):
    header = "trail_id,user_id,venue_id,latitude,longitude,venue_city,venue_city_latitude,timestamp\n"
    for part, year in {"train": 2013, "validation": 2018, "test": 2018}.items():
        row = f"{year}_1,7,{part},35.68,139.76,Tokyo,35.0,{year}-03-0{len(part) % 9} 0{len(part) % 9}:00:00\n"
        Path(f"tokyo_checkins_{part}.csv").write_text(header + row)
    log = load_dataset("steps:tokyo", tmp_path).log
    assert (log.user_ids, log.part.tolist(), set(log.offset)) == (["2013_7", "2018_7"], [0, 1, 2], {9 * 3600})
    assert str(log.time[0].astype("datetime64[s]")) == "2013-03-05T05:00:00"


def test_a_dataset_of_ones_own_is_one_file(town_csv):
    Path("mine.py").write_text(
        "from bench.data.spec import DataFile, DatasetSpec\n"
        "MINE = DatasetSpec(name='mine', summary='', files=[DataFile('town.csv')], columns={'category': ''})\n"
    )
    assert load_dataset("mine.py", town_csv.parent).log.category_names == []
    rows = api.run("popularity", dataset="mine.py", data_dir=town_csv.parent, tasks="next")
    assert rows["dataset"].tolist() == ["mine"]


def test_a_local_file_with_other_rows_is_used_and_labelled(tmp_path):
    (tmp_path / FILE).write_bytes(ROWS)
    dataset = load_dataset("nyc", tmp_path)
    assert dataset.origin == "not the official rows"
    log = dataset.log
    assert (log.time.tolist(), log.offset.tolist()) == ([1333476009, 1354320000], [-14400, -18000])
    assert (log.category_ids, log.category_names) == (["c1", "c2"], ["Café", "Café"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ROWS[:-45], "line 2: expected 8 fields"),
        (ROWS[:-9], "line 2: time 'Sat Dec"),
        (b"<html>404</html>", "line 1: expected 8 fields"),
        (b"", "has no check-ins"),
    ],
)
def test_a_corrupt_file_is_named(tmp_path, content, message):
    (tmp_path / FILE).write_bytes(content)
    with pytest.raises(InputError, match=f"{FILE}.*{message}"):
        load_dataset("nyc", tmp_path)


def test_nyc_is_recognised_by_its_rows_in_any_order(nyc, tmp_path):
    (tmp_path / "dataset_TSMC2014_copy.txt").write_bytes(b"".join(nyc.path.read_bytes().splitlines(True)[::-1]))
    copy = load_dataset(tmp_path / "dataset_TSMC2014_copy.txt")
    assert (copy.name, copy.origin, copy.log.digest) == ("nyc", "official", nyc.log.digest)


def test_the_simulated_city_repeats_and_has_habits():
    log = simulate_city()
    assert log.digest == simulate_city().digest != simulate_city(seed=1).digest
    local = log.time + log.offset
    at_work = log.category == log.category_names.index("Office")
    assert set((local[at_work] // 86_400 + 3) % 7) == {0, 1, 2, 3, 4}
    assert set(local[log.category == log.category_names.index("Bar")] % 86_400 // 3600) == {21, 22}
    order = np.argsort(log.user, kind="stable")
    steps = distance_km(log.lat[order[1:]], log.lon[order[1:]], log.lat[order[:-1]], log.lon[order[:-1]])
    between_strangers = distance_km(log.lat[1:], log.lon[1:], log.lat[:-1], log.lon[:-1])
    assert np.median(steps) < np.median(between_strangers) / 2
