import bz2
import datetime
import gzip
import json
import lzma
import os
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bench import api
from bench.data.datasets import load_dataset
from bench.data.ingest import cells
from bench.data.source import Source
from bench.errors import InputError
from support import bench, bench_json

IDS = ["007", "7", "NA", "1e5", "12345678901234567890"]
FRAME = pd.DataFrame(
    {
        "UserId": [1, 2, 1, 3, 2],
        "venueId": IDS,
        "checkin_time": pd.to_datetime("2024-03-12 08:05") + pd.to_timedelta([0, 16, 30, 40, 400], unit="h"),
        "Latitude": [48.85, 48.86, None, 48.8, 48.9],
        "lng": [2.35, 2.34, None, 2.0, 2.3],
        "category": ["Café", "Park|Garden", None, "寺", "Café"],
    }
)


def read(content, **options):
    Path("visits.csv").write_text(content, "utf-8")
    return load_dataset(Source("visits.csv", **options))


def times(*values, header="time", **options):
    rows = "".join(f"u,p{at},{value}\n" for at, value in enumerate(values))
    log = read(f"user,poi,{header}\n{rows}", **options).log
    return [str(each) for each in (log.time + log.offset).astype("datetime64[s]")], (log.offset // 60).tolist()


def write(name):
    text = FRAME.to_csv(index=False).encode()
    match name.partition(".")[2].lower():
        case "parquet":
            FRAME.astype({"category": "category"}).to_parquet(name)
        case "jsonl.gz":
            FRAME.assign(checkin_time=FRAME["checkin_time"].astype(str)).to_json(name, orient="records", lines=True)
        case "xlsx":
            book = openpyxl.Workbook()
            book.active.append(["Notes"])
            sheet = book.create_sheet("visits")
            for row in [["Visits in March"], [], list(FRAME), *FRAME.astype(object).where(FRAME.notna(), None).values]:
                sheet.append(list(row))
            book.save(name)
        case "zip":
            with zipfile.ZipFile(name, "w") as archive:
                archive.writestr("inner.csv", text)
        case suffix:
            Path(name).write_bytes({"csv.gz": gzip, "csv.bz2": bz2, "csv.xz": lzma}[suffix].compress(text))
    return name


@pytest.mark.parametrize("suffix", ["parquet", "jsonl.gz", "xlsx", "zip", "CSV.GZ", "csv.bz2", "csv.xz"])
def test_every_format_gives_the_same_log(suffix):
    dataset, expected = load_dataset(write(f"visits.{suffix}")), read(FRAME.to_csv(index=False)).log
    assert (dataset.name, dataset.log.digest, expected.poi_ids) == ("visits", expected.digest, sorted(IDS))
    Path(dataset.path).write_bytes(dataset.path.read_bytes()[:-30])
    with pytest.raises(InputError, match="visits"):
        load_dataset(dataset.path)


def test_a_dataframe_reads_like_its_file_and_is_left_alone():
    expected, before = read(FRAME.to_csv(index=False)).log.digest, FRAME.copy()
    zoned = FRAME.assign(checkin_time=FRAME["checkin_time"].dt.tz_localize("Europe/Paris"))
    for frame in (FRAME, zoned, FRAME.astype({"UserId": float}), FRAME.set_index("checkin_time"), FRAME.astype(object)):
        assert load_dataset(frame).log.digest == expected
    pd.testing.assert_frame_equal(FRAME, before)


def test_json_numbers_keep_every_digit():
    Path("v.jsonl").write_text("".join(f'{{"user": 1, "poi": {10**19 + n}, "time": 1700000000}}\n' for n in range(2)))
    assert load_dataset("v.jsonl").log.poi_ids == [str(10**19), str(10**19 + 1)]


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-31 18:05",
        "2024/3/31T18:05:00.250",
        "31.03.2024 18:05:00",
        "3/31/24 6:05 PM",
        "31-Mar-2024 18:05",
        '"March 31st, 2024, 6:05 p.m."',
        "Sun Mar 31 18:05:00 +0000 2024",
        "20240331 18:05",
        "1711908300000000",
        "45382.7534722222",
    ],
)
def test_spellings_of_one_time(spelling):
    assert times(spelling)[0] == ["2024-03-31T18:05:00"]


def test_the_order_of_a_date_is_decided_for_the_whole_column():
    assert times("01/02/2024 12:30 am", "13/02/2024 12:30 pm")[0] == ["2024-02-01T00:30:00", "2024-02-13T12:30:00"]
    assert times("01/02/2024", "02/13/2024")[0] == ["2024-01-02T00:00:00", "2024-02-13T00:00:00"]
    assert times("01/02/2024", dates="month-first")[0] == ["2024-01-02T00:00:00"]
    for values in (["01/02/2024", "03/03/2024"], ["13/01/2024", "01/14/2024", "01/02/2024"], ["24-03-15"]):
        with pytest.raises(InputError, match=r"--dates day-first|too many"):
            times(*values)


def test_a_date_and_a_time_are_paired_and_a_bare_time_is_refused():
    assert times("2024-03-31,18:05", header="Date,Time")[0] == ["2024-03-31T18:05:00"]
    frame = pd.DataFrame({"user": ["a"], "poi": "x", "date": pd.Timestamp("2024-03-31"), "time": datetime.time(18, 5)})
    assert load_dataset(frame).log.time.tolist() == [1711908300]
    for value in ("18:05", "March 2024", "2024-02-30 10:00", "2024-03-01 25:00"):
        with pytest.raises(InputError, match="has no date" if value == "18:05" else "line 2"):
            times(value)


def test_where_local_time_comes_from():
    def offsets(zone, header="time", **options):
        values = [f"2024-07-0{day} 1{day}:00{zone},40.7,-74" for day in (1, 2)]
        return times(*values, header=f"{header},lat,lon", **options)

    assert offsets("Z") == offsets("+00:00") == offsets("", times_are="utc") == offsets("", "utcTimestamp")
    assert offsets("Z") == (["2024-07-01T07:00:00", "2024-07-02T08:00:00"], [-240] * 2)
    assert offsets("") == (["2024-07-01T11:00:00", "2024-07-02T12:00:00"], [-240] * 2)
    assert offsets("+05:30")[1] == [330] * 2
    assert offsets("+05:30", timezone="asia/tokyo") == (["2024-07-01T14:30:00", "2024-07-02T15:30:00"], [540] * 2)


def test_local_hours_do_not_depend_on_the_machines_zone(town_csv):
    rows = pd.read_csv(town_csv)
    rows.assign(time=pd.to_datetime(rows["time"], unit="s").dt.strftime("%d %b %Y %H:%M")).to_csv("v.csv", index=False)
    facts = bench_json("data", "v.csv", "--times-are", "utc", env=os.environ | {"TZ": "Asia/Tokyo"})
    assert facts["by_hour"] == np.bincount((rows["time"] // 3600 + 1) % 24, minlength=24).tolist()


def test_utc_is_suggested_when_the_lull_falls_in_daytime():
    def remark(shift):
        hours = (np.random.default_rng(0).integers(8, 24, 500) + shift) % 24
        (text,) = read("user,poi,time\n" + "".join(f"u,p,2024-03-01 {hour}:00\n" for hour in hours)).reading.remarks
        return text

    assert "taken as local" in remark(0)
    assert ["--times-are utc" in remark(shift) for shift in (0, 9)] == [False, True]


def test_columns_can_be_named_and_places_added():
    content = "customer_id,store_no,venue_id,place_id,time\na,s1,v,p,1700000000\n"
    with pytest.raises(InputError, match="'venue_id' and 'place_id' could both be the poi"):
        read(content)
    Path("stores.csv").write_text("store_no,name,lat,lon\ns1,Corner shop,1,2\n")
    log = read(content, columns={"poi": "Store No"}, pois="stores.csv").log
    assert (log.poi_ids, log.poi_names, log.lat.tolist()) == (["s1"], ["Corner shop"], [1])
    with pytest.raises(InputError, match="--column category=kind names no column"):
        read(content, columns={"poi": "store_no", "category": "kind"})


def test_a_visitors_name_is_not_taken_for_the_places():
    rows = [("a", "x"), ("b", "x"), ("a", "y")]
    for of, expected in ((0, []), (1, ["X", "Y"])):
        content = "".join(f"{row[0]},{row[1]},1700000000,{row[of].upper()}\n" for row in rows)
        assert read("user,poi,time,name\n" + content).log.poi_names == expected


def test_a_few_broken_rows_are_reported_and_many_stop_the_run(town_csv):
    lines = town_csv.read_text().splitlines()
    Path("fewer.csv").write_text("\n".join(lines[:9] + lines[12:]))
    lines[9:12] = ["1,2,Cafe,soon,48,11", "1,2,Cafe,1700000000,139.7,35.7", "1,2"]
    dataset = read("\n".join(lines))
    assert dataset.log.digest == load_dataset("fewer.csv").log.digest
    assert sorted(fault.lines for fault in dataset.reading.skipped) == [[10], [11], [12]]
    assert "line 11: lat '139.7'" in bench("data", "visits.csv").stdout
    assert "Skipped visits.csv, line 12: expected 6 fields" in bench("run", "markov", "--dataset", "visits.csv").stderr
    for damage in (lines[9:10] * 50, ['1,"2,Cafe,1700000000,48,11']):
        with pytest.raises(InputError, match="too many to skip"):
            read("\n".join(lines[:9] + damage + lines[12:]))


def test_limits(monkeypatch):
    with pytest.raises(InputError, match="near line 2: a value of 'poi' has over 10,000 bytes"):
        read(f"user,poi,time\na,{'x' * 10_001},1700000000\n")
    monkeypatch.setattr(cells, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="over 2 rows"):
        times(1700000000, 1700000001, 1700000002)


def test_latin_1_is_found_far_into_a_file():
    Path("v.csv").write_bytes(("user,poi,time\n" + "a,x,1700000000\n" * 80_000 + "a,Café,1700000001").encode("latin-1"))
    assert load_dataset("v.csv").log.poi_ids == ["Café", "x"]


def test_data_points_out_odd_dates_and_a_small_catalogue(town_csv):
    rows = pd.read_csv(town_csv)
    rows.loc[0, "time"] = 1_000_000_000
    facts = api.data(rows)
    assert any("1 check-in, 2001-09-09, far before" in remark for remark in facts["remarks"])
    assert any("topk has only" in remark for remark in facts["remarks"])
    assert sum(facts["by_hour"]) == len(rows)
    assert 0 < facts["tasks"]["next"]["test"]["unseen_users"] < 0.1


def test_shuffling_the_rows_changes_no_metric(town_csv):
    rows = pd.read_csv(town_csv)
    one, other = (
        api.run(["markov", "haunt"], dataset=frame, tasks="next", settings={"epochs": 1}, force=True)["mrr"].tolist()
        for frame in (rows, rows.sample(frac=1, random_state=0))
    )
    assert one == other


def test_a_box_gives_what_a_file_of_its_rows_would(town_csv):
    rows = pd.read_csv(town_csv)
    boxed = load_dataset(Source(town_csv, bbox=(47, 10, 48.07, 11.04)))
    assert boxed.log.digest == load_dataset(rows.query("lat <= 48.07 and lon <= 11.04")).log.digest
    assert boxed.name.startswith("town-box")
    with pytest.raises(InputError, match="SOUTH,WEST,NORTH,EAST"):
        load_dataset(Source(town_csv, bbox=(10, 47, 12, 49)))


def test_snap_layout(tmp_path):
    rows = "0\t2010-10-19T23:55:27Z\t30.2\t-97.7\t22\n1\t2010-10-18T22:17:43Z\t30.3\t-97.8\t42\n"
    Path("loc-gowalla_totalCheckins.txt.gz").write_bytes(gzip.compress(rows.encode()))
    Path("loc-gowalla_edges.txt.gz").write_bytes(gzip.compress(b"0\t1\n1\t0\n0\t9\n"))
    log = load_dataset("gowalla", tmp_path).log
    assert (log.time.tolist(), log.offset.tolist()) == ([1287440263, 1287532527], [-18000] * 2)
    assert (log.poi_ids, log.friends.tolist()) == (["22", "42"], [[0, 1]])


def test_yelp_layout(tmp_path):
    with pytest.raises(InputError, match="no automatic download"):
        load_dataset("yelp", tmp_path)
    place = {"name": "Deli", "latitude": 39.95, "longitude": -75.16, "categories": "Food, Delis"}
    files = {
        "business": [
            place | {"business_id": "x", "city": "Philadelphia"},
            place | {"business_id": "y", "city": "philadelphia ", "categories": None},
            place | {"business_id": "z", "city": "Tampa"},
        ],
        "review": [
            {"user_id": user, "business_id": poi, "date": f"2018-07-07 2{at}:09:11", "text": 'a\n"b"'}
            for at, (user, poi) in enumerate(["ax", "by", "cz", "dx"])
        ],
        "user": [{"user_id": user, "friends": of} for user, of in {"a": "b, c", "b": "None", "d": ["a"]}.items()],
    }
    for kind, records in files.items():
        Path(f"yelp_academic_dataset_{kind}.json").write_text("\n".join(map(json.dumps, records)))
    dataset = load_dataset(Source("yelp", tmp_path, city="Philadelphia"))
    log = dataset.log
    assert (dataset.name, log.user_ids, log.friends.tolist()) == ("yelp-philadelphia", list("abd"), [[0, 1], [0, 2]])
    assert (log.category_names, log.category.tolist(), log.poi_names) == (["Food|Delis"], [0, -1, 0], ["Deli"] * 2)
    assert len(load_dataset(tmp_path).log) == 4
    with pytest.raises(InputError, match="Did you mean 'tampa'"):
        load_dataset(Source("yelp", tmp_path, city="Tamp"))


def test_files_of_other_projects(real_data):
    log = load_dataset(real_data("foreign/gowalla-california.csv")).log
    hours = np.bincount((log.time + log.offset) % 86_400 // 3600)
    assert (len(log), hours[6:17].argmax() + 6, hours.argmin(), "Gym" in log.category_names) == (23_944, 12, 2, True)
    few = real_data("foreign/massive-steps-beijing-8-rows.csv")
    assert (len(load_dataset(few).log), load_dataset(few).log.poi_names[0]) == (8, "朝阳公园 Chaoyang Park")
    with pytest.raises(InputError, match="too small to split"):
        api.run("markov", dataset=few)
