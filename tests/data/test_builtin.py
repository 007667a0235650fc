import functools
import gzip
import hashlib
import sys
import threading
import zipfile
from dataclasses import replace
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from bench.cli import main
from bench.data.builtin import OFFICIAL
from bench.data.datasets import load_dataset
from bench.data.demo import simulate_city
from bench.data.download import Archive
from bench.errors import InputError
from bench.kit.geo import distance_km

FILE = "dataset_TSMC2014_NYC.txt"
ROWS = (
    "1\tv1\tc1\tCafé\t40.7\t-74.0\t-240\tTue Apr 03 18:00:09 +0000 2012\r\n"
    "2\tv2\tc2\tCafé\t40.8\t-73.9\t-300\tSat Dec 01 00:00:00 +0000 2012\r\n"
).encode("latin-1")


class _Quiet(SimpleHTTPRequestHandler):
    def do_GET(self):
        """`flaky.zip` is `good.zip`, but it breaks off at first, and then the server is busy."""
        if self.path != "/flaky.zip":
            return super().do_GET()
        self.server.tries = getattr(self.server, "tries", 0) + 1
        if self.server.tries == 3:
            self.path = "/good.zip"
            return super().do_GET()
        self.send_response(200 if self.server.tries == 1 else 503)
        self.send_header("Content-Length", "1000")
        return self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def serve_from(tmp_path, monkeypatch):
    """Points `nyc` and `tky` at files on a loopback server. `good.zip` has the right checksum."""
    site = tmp_path / "site"
    site.mkdir()
    official = OFFICIAL["nyc"].archives[0]
    with zipfile.ZipFile(site / "good.zip", "w") as archive:
        for member in official.members:
            archive.writestr(member, ROWS)
    (site / "corrupt.zip").write_bytes(b"PK, but not the archive")
    (site / "page.zip").write_bytes(b"<html>Please log in to the proxy</html>")
    server = HTTPServer(("127.0.0.1", 0), functools.partial(_Quiet, directory=site))
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def point_at(*names):
        urls = tuple(f"http://127.0.0.1:{server.server_port}/{name}" for name in names)
        archive = replace(official, urls=urls, checksum=hashlib.sha256((site / "good.zip").read_bytes()).hexdigest())
        for name, source in list(OFFICIAL.items()):
            monkeypatch.setitem(OFFICIAL, name, replace(source, archives=(archive,)))

    yield point_at
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("first", ["missing.zip", "corrupt.zip"])
def test_download_uses_the_second_source_and_then_the_cache(serve_from, capsys, first):
    serve_from(first, "good.zip")
    assert len(load_dataset("nyc").log) == 2
    assert "100%" in capsys.readouterr().err
    serve_from("missing.zip")
    assert len(load_dataset("nyc").log) == len(load_dataset("tky").log) == 2


def test_a_failed_download_says_what_to_put_where(serve_from, tmp_path, monkeypatch, capsys):
    serve_from("missing.zip", "corrupt.zip")
    monkeypatch.setattr(
        sys, "argv", ["poimark", "run", "frequency", "--dataset", "nyc", "--data-dir", "mine", "--task", "next"]
    )
    with pytest.raises(SystemExit, match="2"):
        main()
    message = capsys.readouterr().err
    for part in ("HTTP 404", "wrong checksum", f"save it as mine/{FILE}", "--data-dir mine --task next --dataset demo"):
        assert part in message
    assert not list(tmp_path.glob("cache/*"))


def test_a_broken_transfer_is_tried_again(serve_from):
    serve_from("flaky.zip")
    assert len(load_dataset("nyc").log) == 2


def test_a_proxy_is_not_taken_for_a_wrong_checksum(serve_from, monkeypatch):
    serve_from("page.zip")
    with pytest.raises(InputError, match="a web page in place of the file"):
        load_dataset("nyc")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", "http://")
    with pytest.raises(InputError, match=r"the proxy for \S+ cannot be used"):
        load_dataset("nyc")


def test_a_plain_file_is_downloaded_as_it_is(serve_from, tmp_path, monkeypatch):
    name, content = OFFICIAL["gowalla"].file_name, gzip.compress(b"0\t2010-10-19T23:55:27Z\t30.2\t-97.7\t22\n")
    (tmp_path / "site" / name).write_bytes(content)
    serve_from(name)
    archive = Archive(OFFICIAL["gowalla"].archives[0].urls, f"md5:{hashlib.md5(content).hexdigest()}")
    monkeypatch.setitem(OFFICIAL, "gowalla", replace(OFFICIAL["gowalla"], archives=(archive,)))
    assert load_dataset("gowalla").log.poi_ids == ["22"]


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
