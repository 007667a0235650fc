"""Fetching a checksummed file that may have several sources."""

import shutil
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from bench.cache import atomic_write
from bench.errors import InputError, UnavailableDataError

_PATIENCE_SECONDS = (5, 30)  # To connect, and between two packets.
_TRIES = 3
_PAUSE_SECONDS = 0.5


@dataclass(frozen=True)
class Archive:
    urls: tuple[str, ...]
    checksum: str
    members: tuple[str, ...] = ()
    """Those to take out of a zip file. Any other file is kept as it is."""


def download(archive: Archive, folder: Path) -> None:
    """Put the archive's members in `folder`, from the first source that has the right bytes."""
    failures = []
    for url in archive.urls:
        print(f"Downloading from {urlsplit(url).netloc}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            fetched = Path(scratch, url.rpartition("/")[2])
            try:
                _fetch(url, archive.checksum, fetched)
            except UnavailableDataError as failure:
                failures.append(str(failure))
                continue
            try:
                _unpack(fetched, archive.members, folder)
            except OSError as error:
                raise InputError(
                    f"Cannot keep the download in {folder}: {error.strerror}. Set POIMARK_CACHE to another folder."
                ) from error
            return
    raise UnavailableDataError("; ".join(failures))


def _fetch(url: str, checksum: str, target: Path) -> None:
    """A transfer that stalls or breaks off is tried again, as is a server's own error. A refusal is final."""
    import pooch  # Slow to import, and seldom needed.
    from requests import exceptions

    host = urlsplit(url).netloc
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16, timeout=_PATIENCE_SECONDS)
    for tries_left in reversed(range(_TRIES)):
        try:
            downloader(url, str(target), None)
            break
        except (exceptions.ProxyError, exceptions.InvalidSchema, exceptions.InvalidURL) as error:
            raise UnavailableDataError(
                f"the proxy for {host} cannot be used; see HTTP_PROXY and HTTPS_PROXY"
            ) from error
        except exceptions.HTTPError as error:
            status = error.response.status_code
            if status < HTTPStatus.INTERNAL_SERVER_ERROR or not tries_left:
                raise UnavailableDataError(f"{host} answered with HTTP {status}") from error
        except (OSError, ValueError) as error:
            if not tries_left:
                raise UnavailableDataError(f"the transfer from {host} failed {_TRIES} times") from error
        time.sleep(_PAUSE_SECONDS)
    algorithm, _, expected = checksum.rpartition(":")
    if pooch.file_hash(str(target), algorithm or "sha256") != expected:
        with target.open("rb") as file:
            is_page = file.read(1000).lstrip().startswith(b"<")
        sent = "a web page in place of the file, as a proxy may" if is_page else "a file with the wrong checksum"
        raise UnavailableDataError(f"{host} sent {sent}")


def _unpack(fetched: Path, members: tuple[str, ...], folder: Path) -> None:
    files: list[Path | zipfile.Path] = [zipfile.Path(fetched, member) for member in members]
    for file in files or [fetched]:
        with file.open("rb") as source, atomic_write(folder / file.name) as target:
            shutil.copyfileobj(source, target)
