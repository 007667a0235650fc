"""Fetching a file out of a checksummed zip archive that has several sources."""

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
    sha256: str
    members: tuple[str, ...]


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
                zipped = pooch.retrieve(url, f"sha256:{archive.sha256}", "data.zip", scratch, downloader=downloader)
            except ValueError:
                failures.append(f"{host} sent a file with the wrong checksum")
            except OSError as error:
                status = getattr(getattr(error, "response", None), "status_code", None)
                failures.append(f"{host} answered with HTTP {status}" if status else f"the transfer from {host} failed")
            else:
                _unpack(Path(zipped), archive.members, folder)
                return
    raise UnavailableDataError("; ".join(failures))


def _unpack(zipped: Path, members: tuple[str, ...], folder: Path) -> None:
    with zipfile.ZipFile(zipped) as archive:
        for member in members:
            with archive.open(member) as source, atomic_write(folder / Path(member).name) as target:
                shutil.copyfileobj(source, target)
