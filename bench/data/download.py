"""Fetching a checksummed file that may have several sources."""

import shutil
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from bench.cache import atomic_write
from bench.errors import UnavailableDataError

_PATIENCE_SECONDS = (3, 10)  # To connect, and between two packets.


@dataclass(frozen=True)
class Archive:
    urls: tuple[str, ...]
    checksum: str
    members: tuple[str, ...] = ()
    """Those to take out of a zip file. Any other file is kept as it is."""


def download(archive: Archive, folder: Path) -> None:
    """Put the archive's members in `folder`, from the first source that has the right bytes."""
    import pooch  # Slow to import, and seldom needed.

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16, timeout=_PATIENCE_SECONDS)
    failures = []
    for url in archive.urls:
        host = urlsplit(url).netloc
        print(f"Downloading from {host}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            try:
                fetched = pooch.retrieve(url, archive.checksum, url.rpartition("/")[2], scratch, downloader=downloader)
            except ValueError:
                failures.append(f"{host} sent a file with the wrong checksum")
            except OSError as error:
                status = getattr(getattr(error, "response", None), "status_code", None)
                failures.append(f"{host} answered with HTTP {status}" if status else f"the transfer from {host} failed")
            else:
                _unpack(Path(fetched), archive.members, folder)
                return
    raise UnavailableDataError("; ".join(failures))


def _unpack(fetched: Path, members: tuple[str, ...], folder: Path) -> None:
    files: list[Path | zipfile.Path] = [zipfile.Path(fetched, member) for member in members]
    for file in files or [fetched]:
        with file.open("rb") as source, atomic_write(folder / file.name) as target:
            shutil.copyfileobj(source, target)
