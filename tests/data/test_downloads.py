"""Every download here is from a server on this machine."""

import gzip
import hashlib
import io
import sys
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from bench.cli import main
from bench.data import download
from bench.data.datasets import load_dataset
from bench.data.registry import builtin_datasets
from bench.data.spec import DataFile, Download
from bench.errors import InputError

FILE = "dataset_TSMC2014_NYC.txt"
ROW = "1\tv1\tc1\tCafé\t40.7\t-74.0\t-240\tTue Apr 03 18:00:09 +0000 2012\r\n".encode("latin-1")
MEMBERS = builtin_datasets()["nyc"].files[0].downloads[0].members
LARGE = np.random.default_rng(0).bytes(1 << 20)


def _archive():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for member in MEMBERS:
            archive.writestr(member, ROW)
    return content.getvalue()


def _sha256(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """The server's `script` has, for each request, an error's status or the most bytes to send."""
        server, content = self.server, self.server.files.get(self.path[1:])
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.takes_ranges else 0
        server.starts.append(start)
        step = server.script.pop(0) if server.script else None
        if content is None or step == 503:
            return self.send_error(503 if content else 404)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        return self.wfile.write(content[start:][:step])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(download, "_PAUSE_SECONDS", 0)
    server = HTTPServer(("127.0.0.1", 0), _Handler)
    server.files = {"good": _archive(), "large": LARGE, "corrupt": b"PK, but no", "page": b"<html>Log in</html>"}
    server.script, server.starts, server.takes_ranges = [], [], True
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def serve_from(server, monkeypatch):
    """Points `nyc` and `tky` at these files of the server."""

    def point_at(*names):
        sources = [Download(f"{server.url}/{name}", _sha256(server.files["good"]), MEMBERS) for name in names]
        for name in ("nyc", "tky"):
            spec = builtin_datasets()[name]
            monkeypatch.setitem(builtin_datasets(), name, replace(spec, files=[DataFile(spec.files[0].name, sources)]))

    return point_at


@pytest.mark.parametrize("first", ["missing", "corrupt"])
def test_download_uses_the_second_source_and_then_the_cache(serve_from, capsys, first):
    serve_from(first, "good")
    assert len(load_dataset("nyc").log) == 1
    assert "100%" in capsys.readouterr().err
    serve_from("missing")
    assert len(load_dataset("nyc").log) == len(load_dataset("tky").log) == 1


def test_a_failed_download_says_what_to_put_where(serve_from, tmp_path, monkeypatch, capsys):
    serve_from("missing", "corrupt")
    words = ["poimark", "run", "frequency", "--dataset", "nyc", "--data-dir", "mine", "--task", "next"]
    monkeypatch.setattr(sys, "argv", words)
    with pytest.raises(SystemExit, match="2"):
        main()
    message = capsys.readouterr().err
    for part in ("HTTP 404", "wrong checksum", f"save it as mine/{FILE}", "--data-dir mine --task next --dataset demo"):
        assert part in message
    assert not list(tmp_path.glob("cache/[!.]*"))


@pytest.mark.parametrize(("takes_ranges", "starts"), [(True, [0, 1 << 18, 1 << 18, 1 << 19]), (False, [0] * 4)])
def test_a_broken_transfer_goes_on_where_it_stopped(server, tmp_path, takes_ranges, starts):
    server.script, server.takes_ranges = [1 << 18, 503, (1 << 18) * (1 if takes_ranges else 2)], takes_ranges
    download.download(DataFile("large", [Download(f"{server.url}/large", _sha256(LARGE))]), tmp_path)
    assert (server.starts, (tmp_path / "large").read_bytes() == LARGE) == (starts, True)


@pytest.mark.parametrize("has_changed", [False, True])
def test_a_later_command_resumes_unless_the_pieces_do_not_fit(server, tmp_path, has_changed):
    file = DataFile("large", [Download(f"{server.url}/large", _sha256(LARGE))])
    server.files["large"], server.script = LARGE[::-1] if has_changed else LARGE, [1 << 18, 503, 503]
    with pytest.raises(InputError, match="HTTP 503"):
        download.download(file, tmp_path)
    server.files["large"], server.starts = LARGE, []
    download.download(file, tmp_path)
    assert server.starts == ([1 << 18, 0] if has_changed else [1 << 18])
    assert (tmp_path / "large").read_bytes() == LARGE


def test_a_proxy_is_not_taken_for_a_wrong_checksum(serve_from, monkeypatch):
    serve_from("page")
    with pytest.raises(InputError, match="a web page in place of the file"):
        load_dataset("nyc")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", "http://")
    with pytest.raises(InputError, match=r"the proxy for \S+ cannot be used"):
        load_dataset("nyc")


def test_plain_files_are_kept_as_they_are_and_friends_come_along(server, monkeypatch):
    spec = builtin_datasets()["brightkite"]
    rows = b"0\t2010-10-19T23:55:27Z\t30.2\t-97.7\t22\n1\t2010-10-19T23:56:27Z\t30.2\t-97.7\t22\n"
    server.files = dict(zip((file.name for file in spec.files), map(gzip.compress, (b"0\t1\n", rows)), strict=True))
    files = [replace(file, downloads=[Download(f"{server.url}/{file.name}")]) for file in spec.files]
    monkeypatch.setitem(builtin_datasets(), "brightkite", replace(spec, files=files))
    log = load_dataset("brightkite").log
    assert (log.poi_ids, log.friends.tolist()) == (["22"], [[0, 1]])
