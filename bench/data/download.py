"""Finding a dataset's files on this machine, or fetching them from their sources."""

import hashlib
import shutil
import sys
import time
import zipfile
from http import HTTPStatus
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from filelock import FileLock
lazy import requests
lazy from requests import exceptions
lazy from tqdm import tqdm

from bench.cache import atomic_write, cache_dir
from bench.data.hashing import digest
from bench.data.spec import DataFile, DatasetSpec, Download
from bench.errors import InputError, UnavailableDataError

_PATIENCE_SECONDS = (5, 30)  # To connect, and between two packets.
_TRIES = 3
"""In a row, without getting any further."""
_PAUSE_SECONDS = 0.5
_CHUNK_BYTES = 1 << 16


def locate(spec: DatasetSpec, data_dir: Path | None) -> list[Path]:
    """The paths of the files that are not optional. Those that are nowhere here are downloaded to the cache."""
    required = [file for file in spec.files if not file.is_optional]
    missing = [file for file in required if _find(file, data_dir) is None]
    if not missing:
        return [path for file in required if (path := _find(file, data_dir))]
    first = missing[0]
    page = spec.page or (first.downloads[0].url if first.downloads else "its source")
    by_hand = f"Take {first.name} from {page} and save it as {(data_dir or cache_dir()) / first.name}."
    if len(missing) > 1:
        by_hand += f" Put {' and '.join(file.name for file in missing[1:])} beside it."
    if not all(file.downloads for file in missing):
        raise UnavailableDataError(
            f"The dataset '{spec.name}' is not on this machine, and its terms allow no automatic download. {by_hand}"
        )
    print(f"Fetching {spec.name}. {spec.terms}", file=sys.stderr)
    try:
        for file in spec.files:
            if file in missing or (file.is_optional and _find(file, None) is None):
                download(file, cache_dir())
    except UnavailableDataError as failures:
        raise UnavailableDataError(
            f"The dataset '{spec.name}' is not on this machine, and could not be downloaded: {failures}. {by_hand}"
        ) from failures
    return [_find(file, data_dir) or cache_dir() / file.name for file in required]


def download(file: DataFile, folder: Path) -> None:
    """Put the file in `folder`, from the first source that has the right bytes."""
    failures = []
    for source in file.downloads:
        print(f"Downloading from {urlsplit(source.url).netloc}", file=sys.stderr)
        partial = folder / ".downloads" / digest(source.url)
        try:
            partial.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(partial.with_suffix(".lock")):
                if not (folder / file.name).exists():  # Another command may have fetched it meanwhile.
                    _fetch_checked(source, partial)
                    _keep(source, partial, folder, file.name)
            return
        except UnavailableDataError as failure:
            failures.append(str(failure))
        except OSError as error:
            raise InputError(
                f"Cannot keep the download in {folder}: {error.strerror}. Set POIMARK_CACHE to another folder."
            ) from error
    raise UnavailableDataError("; ".join(failures))


def _find(file: DataFile, data_dir: Path | None) -> Path | None:
    places = [data_dir / file.name, data_dir / file.name.removesuffix(".gz")] if data_dir else []
    places += [cache_dir() / file.name, cache_dir() / file.name.removesuffix(".gz")]
    return next((path for path in places if path.exists()), None)


def _fetch_checked(source: Download, partial: Path) -> None:
    """What an earlier command left is resumed only if a checksum can show that the pieces belong together."""
    if not source.checksum:
        partial.unlink(missing_ok=True)
    is_resumed = partial.exists()
    _fetch(source.url, partial)
    with partial.open("rb") as file:
        is_page = file.read(1000).lstrip().startswith(b"<")
        file.seek(0)
        if _has_checksum(file, source.checksum) and (source.checksum or not is_page):
            return
    partial.unlink()
    if is_resumed:
        _fetch_checked(source, partial)
        return
    sent = "a web page in place of the file, as a proxy may" if is_page else "a file with the wrong checksum"
    raise UnavailableDataError(f"{urlsplit(source.url).netloc} sent {sent}")


def _fetch(url: str, partial: Path) -> None:
    """A transfer that stalls or breaks off goes on where it stopped, as after a server's error. A refusal is final."""
    host, furthest, tries = urlsplit(url).netloc, _size(partial), 0
    while True:
        try:
            _transfer(url, partial)
            return
        except (exceptions.ProxyError, exceptions.InvalidSchema, exceptions.InvalidURL) as error:
            raise UnavailableDataError(
                f"the proxy for {host} cannot be used; see HTTP_PROXY and HTTPS_PROXY"
            ) from error
        except exceptions.HTTPError as error:
            status = error.response.status_code
            failure = f"{host} answered with HTTP {status}"
            if status < HTTPStatus.INTERNAL_SERVER_ERROR and status != HTTPStatus.TOO_MANY_REQUESTS:
                raise UnavailableDataError(failure) from error
        except exceptions.RequestException, ValueError:
            failure = f"the transfer from {host} failed {_TRIES} times"
        tries = 1 if _size(partial) > furthest else tries + 1
        furthest = max(furthest, _size(partial))
        if tries == _TRIES:
            raise UnavailableDataError(failure)
        time.sleep(_PAUSE_SECONDS)


def _transfer(url: str, partial: Path) -> None:
    held = _size(partial)
    # A range counts the bytes as they are sent, so they must not be compressed on the way.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={held}-"} if held else {})
    with requests.get(url, headers=headers, stream=True, timeout=_PATIENCE_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # Nothing is left to send.
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            held = 0
        total = held + int(response.headers.get("Content-Length", 0))
        bar = tqdm(total=total or None, initial=held, unit="B", unit_scale=True, ncols=79)
        with bar, partial.open("ab" if held else "wb") as file:
            for chunk in response.iter_content(_CHUNK_BYTES):
                bar.update(file.write(chunk))
    if _size(partial) < total:
        raise requests.ConnectionError("The transfer ended early.")


def _keep(source: Download, partial: Path, folder: Path, name: str) -> None:
    if not source.members:
        partial.replace(folder / name)
        return
    with zipfile.ZipFile(partial) as archive:
        for member, checksum in source.members.items():
            with archive.open(member) as file:
                if not _has_checksum(file, checksum):
                    raise UnavailableDataError(f"{urlsplit(source.url).netloc} sent a {name} with the wrong checksum")
            with archive.open(member) as file, atomic_write(folder / member.rpartition("/")[2]) as target:
                shutil.copyfileobj(file, target)
    partial.unlink()


def _has_checksum(file: IO[bytes], checksum: str) -> bool:
    algorithm, _, expected = checksum.rpartition(":")
    return not checksum or hashlib.file_digest(file, algorithm or "sha256").hexdigest() == expected  # type: ignore[call-overload]


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
