"""The same visits in Vienna, written in each layout of the field, and in each way that invites a misreading."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench.data.datasets import load_dataset
from bench.data.source import Source
from bench.errors import InputError
from support import bench


def _visits(count=300):
    rng = np.random.default_rng(0)
    poi = rng.integers(20, size=count)
    seconds = 86_400 * rng.integers(40, size=count) + rng.integers(8 * 3600, 22 * 3600, count)
    local = pd.Timestamp("2023-05-13") + pd.to_timedelta(seconds, unit="s")
    utc = local - pd.Timedelta(hours=2)
    rows = {"user": rng.integers(15, size=count), "poi": poi, "local": local, "utc": utc}
    rows |= {"unix": (utc - pd.Timestamp(0)) // pd.Timedelta(seconds=1), "offset": 120, "row": np.arange(count)}
    rows |= {"iso": utc.strftime("%Y-%m-%dT%H:%M:%SZ"), "twitter": utc.strftime("%a %b %d %H:%M:%S +0000 %Y")}
    rows |= {"local_z": local.strftime("%Y-%m-%dT%H:%M:%SZ"), "utc_2": utc.strftime("%Y-%m-%dT%H:%M:%S+02:00")}
    rows |= {"lat": (48.2 + poi / 1000).round(3), "lon": (16.4 - poi / 1000).round(3), "kind": poi % 6, "country": "AT"}
    frame = pd.DataFrame(rows)
    lat, lon = frame["lat"].astype(str), frame["lon"].astype(str)
    return frame.assign(wkt="POINT (" + lon + " " + lat + ")", pair="[" + lon + ", " + lat + "]", text=lat + ", " + lon)


VISITS = _visits()
PLACES = VISITS.drop_duplicates("poi")


def write(name, columns, rows=VISITS, separator=","):
    """`columns` is like `user,venue=poi`. With tabs and no names of its own, the file has no header."""
    pairs = [each.split("=") for each in columns.split(",")]
    has_header = separator == "," or "=" in columns
    table = pd.DataFrame({pair[0]: rows[pair[-1]] for pair in pairs})
    table.to_csv(name, sep=separator, index=False, header=has_header)
    return name


def assert_read(name, has_categories=False, has_positions=True, **options):
    dataset = load_dataset(Source(name, **options))
    log, expected = dataset.log, VISITS.sort_values("unix")
    assert (log.time.tolist(), set(log.offset)) == (expected["unix"].tolist(), {7200})
    assert (len(log.poi_ids), len(log.category_names)) == (20, 6 if has_categories else 0)
    if has_positions:
        np.testing.assert_allclose(np.c_[log.lat, log.lon], expected[["lat", "lon"]], atol=1e-5)
    return dataset


HEADERLESS = {
    "SNAP": ("user,iso,lat,lon,poi", None),
    "TSMC": ("user,poi,row,kind,lat,lon,offset,twitter", None),
    "TIST": ("user,poi,twitter,offset", "poi,lat,lon,kind,country"),
    "CAPRI": ("user,poi,unix", "poi,lat,lon"),
}
WITH_HEADER = {
    "GETNext": "user_id=user,POI_id=poi,latitude=lat,longitude=lon,timezone=offset,UTC_time=iso,local_time=local_z",
    "STHGCN": "UserId=user,PoiId=poi,Latitude=lat,Longitude=lon,UTCTimeOffset=local",
    "Massive-STEPS": "trail_id=row,user_id=user,venue_id=poi,lat,lon,venue_city=country,timestamp=utc",
    "Context Trails": "trail_id=row,user_id=user,venue_id=poi,timestamp=utc_2,preciptype=country,lat,lon",
    "trackintel": "id=row,user_id=user,started_at=iso,finished_at=iso,geom=wkt,location_id=poi",
    "trackintel without places": "id=row,user_id=user,started_at=iso,finished_at=iso,geom=wkt",
    "scikit-mobility": "lat,lng=lon,datetime=local,uid=user",
    "a list as a position": "user,poi,time=iso,coordinates=pair",
    "text as a position": "user,poi,time=iso,coordinates=text",
}


@pytest.mark.parametrize("layout", HEADERLESS)
def test_a_layout_without_a_header_is_known_under_any_name(layout):
    checkins, places = HEADERLESS[layout]
    rows = VISITS.assign(row=VISITS["kind"])
    pois = places and write("b.txt", places, PLACES, "\t")
    dataset = assert_read(write("a.txt", checkins, rows, "\t"), layout in ("TSMC", "TIST"), pois=pois)
    assert layout in dataset.reading.layouts["a.txt"]


@pytest.mark.parametrize("layout", WITH_HEADER)
def test_a_layout_with_a_header_needs_no_option(layout):
    assert_read(write("a.csv", WITH_HEADER[layout]))


def test_the_files_that_belong_to_a_layout_are_found_beside_it(tmp_path):
    write("Town_poi_coos.txt", "poi,lat,lon", PLACES, "\t")
    write("Town_poi_categories.txt", "poi,kind", PLACES, "\t")
    Path("Town_social_relations.txt").write_text("1\t2\n")
    write("Town_checkins.txt", "user,poi,unix", separator="\t")
    assert len(assert_read("Town_checkins.txt", True).log.friends) == len(assert_read(tmp_path, True).log.friends) == 1


def test_atomic_files():
    write("town.item", "venue_id:token=poi,latitude:float=lat,longitude:float=lon,category:token=kind", PLACES, "\t")
    assert_read(write("town.inter", "user_id:token=user,venue_id:token=poi,timestamp:float=unix", VISITS, "\t"), True)
    write("town.geo", "geo_id=poi,type=country,coordinates=pair,venue_category_name=kind", PLACES)
    assert_read(write("town.dyna", "dyna_id=row,type=country,time=local_z,entity_id=user,location=poi"), True)


def test_json_documents():
    records = VISITS[["user", "poi", "iso", "lat", "lon"]].rename(columns={"iso": "time"}).to_dict("records")
    Path("array.json").write_text(json.dumps(records, indent=1))
    features = [
        {"type": "Feature", "geometry": {"type": "Point", "coordinates": [each.pop("lon"), each.pop("lat")]}}
        | {"properties": each}
        for each in records
    ]
    Path("visits.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert assert_read("array.json").log.digest == assert_read("visits.geojson").log.digest


def test_header_names_the_columns_of_any_other_file():
    write("a.txt", "iso,row,poi,lon,lat,user", separator="\t")
    with pytest.raises(InputError, match=r"seems to have no header.*--header"):
        load_dataset("a.txt")
    with pytest.raises(InputError, match="expected 3 fields"):
        load_dataset(Source("a.txt", header="time,poi,user"))
    assert_read("a.txt", header="time,-,poi,lon,lat,user")


@pytest.mark.parametrize("offset", [120, 2, 7200, "+02:00", "UTC+2", "Europe/Vienna"])
def test_a_column_of_offsets_gives_local_time(offset):
    assert_read(write("a.csv", "user,poi,time=iso,tz_offset=offset", VISITS.assign(offset=offset)), has_positions=False)


@pytest.mark.parametrize(("column", "times_are"), [("local_z", "local"), ("utc_2", "utc"), ("utc", "utc")])
def test_times_are_is_obeyed_whatever_zone_is_written(column, times_are):
    assert_read(write("a.csv", f"user,poi,time={column},lat,lon"), times_are=times_are)


def test_people_who_sleep_by_day_are_pointed_out_in_unix_time_too():
    write("a.csv", "user,poi,time=unix,lat,lon", VISITS.assign(unix=VISITS["unix"] + 12 * 3600))
    assert "slept by day" in load_dataset("a.csv").reading.remarks[0]
    assert not assert_read(write("a.csv", "user,poi,time=unix,lat,lon")).reading.remarks


def test_the_advice_on_blank_places_and_on_metres_works():
    write("a.csv", "user,poi,time=iso", VISITS.assign(poi=VISITS["poi"].mask(VISITS["row"] < 40)))
    with pytest.raises(InputError, match="give --skip-broken"):
        load_dataset("a.csv")
    assert len(load_dataset(Source("a.csv", skip_broken=True)).log) == 260
    write("a.csv", "user,poi,time=iso,lat=unix,lon=unix")
    with pytest.raises(InputError, match=r"not degrees \(WGS 84\). Give --column lat= --column lon= "):
        load_dataset("a.csv")
    assert len(load_dataset(Source("a.csv", columns={"lat": "", "lon": ""})).log) == 300


@pytest.mark.parametrize(("encoding", "word"), [("gbk", "面包店"), ("cp1250", "Pekařství")])
def test_an_encoding_that_was_assumed_is_named_and_can_be_given(encoding, word):
    Path("a.csv").write_text(f"user,poi,time,category\nann,1,1700000000,{word}\nann,2,1700009000,Gym\n", encoding)
    assert any("Windows-1252" in remark for remark in load_dataset("a.csv").reading.remarks)
    assert word in load_dataset(Source("a.csv", encoding=encoding)).log.category_names


@pytest.mark.parametrize("words", [["data"], ["run", "popularity", "--task", "next", "--dataset"]])
def test_a_command_lists_the_columns_that_it_did_not_use(words):
    done = bench(*words, write("a.csv", "user,poi,time=iso,Category_2=kind"))
    assert "not used: 'Category_2'" in " ".join((done.stdout + done.stderr).split())
