import numpy as np
import pytest

from bench.data.datasets import load_dataset
from bench.errors import InputError

CLEAN = (
    "user,poi,time,lat,lon,category\n"
    "ann,cafe,1700000000,48.85,2.35,Café\n"
    "bob,park,1700003000,48.86,2.34,Park|Garden\n"
    "ann,park,1700003000,48.86,2.34,Park|Garden\n"
)


@pytest.fixture
def read(tmp_path):
    def read_log(content, name="visits.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(tmp_path / name).log

    return read_log


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("latin-1"),
        CLEAN.encode("utf-16"),
        "Visits, November\n\n" + CLEAN.replace("\nbob", "\n\n,,,,,\n  \nbob"),
        CLEAN.replace("user,poi,time,lat,lon", "User ID, POI_id ,Timestamp,Latitude,LNG"),
        CLEAN.replace("1700000000", "1700000000000").replace("1700003000", "1700003000000"),
        CLEAN.replace("1700000000", "2023-11-14T22:13:20Z").replace("1700003000", "2023-11-15 00:03:20+01:00"),
        CLEAN.replace("1700000000", "2023-11-14 23:13:20").replace("1700003000", "2023-11-15 00:03:20"),
        "\n".join(CLEAN.splitlines()[at] for at in (0, 3, 1, 2)),
    ],
    ids=[
        "semicolons",
        "tabs",
        "bom-crlf",
        "latin-1",
        "utf-16",
        "title-and-blanks",
        "names",
        "milliseconds",
        "iso",
        "local",
        "shuffled",
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, content):
    assert read(content).digest == read(CLEAN).digest


def test_values(read):
    log = read(CLEAN + "bob,寺,1690000000,35.7,139.7,寺\n")
    assert log.time.tolist() == [1690000000, 1700000000, 1700003000, 1700003000]
    assert log.offset.tolist() == [9 * 3600, 3600, 3600, 3600]
    assert [log.category_names[number] for number in log.category[:2]] == ["寺", "Café"]


def test_one_value_typed_in_several_ways(read):
    kinds = ["Café", "Café", "CAFÉ", "Cafe\u0301.", "Ｃafé"]
    log = read(
        "user,poi,time,lat,lon,category\n" + "".join(f"1.0,20.0,1700000000,４８.５,2,{kind}\n" for kind in kinds)
    )
    assert (log.category_names, log.user_ids, log.poi_ids, set(log.lat)) == (["Café"], ["1"], ["20"], {48.5})


def test_ids_stay_text(read):
    ids = ["007", "7", "NA", "1e5", "100000", "12345678901234567890", "12345678901234567891"]
    log = read("user,poi,time\n" + "".join(f"{each},{each},1700000000\n" for each in ids))
    assert log.user_ids == log.poi_ids == sorted(ids)


def test_the_hour_repeated_in_autumn_keeps_its_order(read):
    log = read("user,poi,time\na,second,2023-11-05T01:10:00-05:00\na,first,2023-11-05T01:50:00-04:00\n")
    assert [log.poi_ids[poi] for poi in log.poi] == ["first", "second"]


def test_whole_days_are_not_moved_to_the_day_before(read):
    log = read("user,poi,time,lat,lon\na,x,1699920000,40.7,-74\na,y,1700006400,40.7,-74\n")
    assert not log.offset.any()


def test_a_row_without_a_position_is_in_the_others_time_zone(read):
    log = read("user,poi,time,lat,lon\na,x,2024-01-05 09:00,40.7,-74\na,y,2024-01-05 10:00,n/a,\n")
    assert (np.diff(log.time).tolist(), log.offset.tolist()) == ([3600], [-5 * 3600] * 2)


def test_null_island_is_no_position(read):
    assert np.isnan(read("user,poi,time,lat,lon\na,x,1700000000,0,0\n").lat).all()


def test_any_parsed_column_changes_the_digest_but_not_the_identity(read):
    clean = read(CLEAN)
    for edited in (read(CLEAN.replace("48.85", "48.84")), read(CLEAN.replace("Café", "Bar"))):
        assert edited.identity == clean.identity
        assert edited.digest != clean.digest


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header row"),
        ("user,poi,time\n", "has no check-ins"),
        ("who,poi,time\na,x,1700000000\n", "no header row that names the columns user, poi, time"),
        ("user,user_id,poi,time\n", "'user' and 'user_id' could both be the user"),
        (CLEAN + "\nann,x,1700000000,139.7,35.7,\n", "line 6: lat '139.7' .* swapped"),
        (CLEAN + "ann,x,1700000000,north,2,\n", "line 5: lat 'north' is not a number"),
        (CLEAN + "ann,x,yesterday,1,2,\n", "line 5: time 'yesterday'"),
        (CLEAN + "ann,,1700000000,1,2,\n", "line 5: poi is empty"),
        (CLEAN + "ann,x,17000", "line 5: expected 6 fields but found 3"),
        ("user,poi,time\na,x,01/02/2024 10:00\n", "line 2: time '01/02/2024 10:00'"),
        ("user,poi,time\na,x,1234.5\n", "line 2: time '1234.5'"),
        (bytes(range(256)) * 20, "not text|no header row"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_folder(tmp_path):
    folder = tmp_path / "city"
    folder.mkdir()
    with pytest.raises(InputError, match=r"has no checkins\.csv"):
        load_dataset(folder)
    (folder / "checkins.csv").write_text("user,poi,time\na,x,1700000000\nb,y,1700000500\nc,z,1700000900\n")
    (folder / "pois.csv").write_text("poi,lat,lon,category\ny,1.5,2.5,c1|c2\nx,3.5,4.5,\n")
    (folder / "friends.csv").write_text("user,friend\na,b\nb,a\na,a\nc,stranger\n")
    dataset = load_dataset(folder)
    assert dataset.name == "city"
    np.testing.assert_equal(dataset.log.lat, [3.5, 1.5, np.nan])
    assert (dataset.log.category.tolist(), dataset.log.category_names) == ([-1, 0, -1], ["c1|c2"])
    assert dataset.log.friends.tolist() == [[0, 1]]

    (folder / "pois.csv").write_text("poi,lat,lon\ny,1,2\ny,3,4\n")
    with pytest.raises(InputError, match="line 3: poi 'y' is listed earlier"):
        load_dataset(folder)


def test_friends_are_found_when_ids_were_exported_as_floats(tmp_path):
    (tmp_path / "checkins.csv").write_text("user,poi,time\n1.0,x,1700000000\n2.0,x,1700000500\n")
    (tmp_path / "friends.csv").write_text("user,friend\n1.0,2.0\n2.0,\n")
    assert load_dataset(tmp_path).log.friends.tolist() == [[0, 1]]


def test_yelp_folder(real_data):
    log = load_dataset(real_data("yelp-1k")).log
    assert (len(log), len(log.user_ids), len(log.poi_ids)) == (35_571, 1000, 5255)
    assert len(log.friends) > 0
