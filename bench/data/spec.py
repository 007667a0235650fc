"""What a built-in dataset is: its files and their sources, how they are read, and whose they are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

lazy from bench.data.ingest.tables import read_part_files
lazy from bench.data.log import Tables
lazy from bench.data.reading import Reading
lazy from bench.data.source import Source

type Reader = Callable[[Sequence[Path], Source, Reading], Tables]

NO_LICENCE = "Its source states no licence. Cite it, and do not pass it on."


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str = ""
    """Such as `sha256:…`, if one is known."""
    members: Mapping[str, str] = field(default_factory=dict)
    """For a zip file that is to be unpacked, the members to take out, each with its own checksum or none."""


@dataclass(frozen=True)
class DataFile:
    name: str
    downloads: Sequence[Download] = ()
    """Its sources, which are tried in this order."""
    is_optional: bool = False
    """Whether the dataset can be read without it. It is then downloaded only along with another file."""


@dataclass(frozen=True, kw_only=True)
class DatasetSpec:
    name: str
    summary: str
    files: Sequence[DataFile]
    read: Reader | None = None
    """It takes the paths of the files that are not optional. By default the first is read as a user's would be."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """As `--column` would give them."""
    page: str = ""
    """Where to get it by hand. By default that is each file's first source."""
    citations: Sequence[str] = ()
    """Keys of BibTeX entries."""
    terms: str = NO_LICENCE
    groups: Sequence[str] = ()
    """Names such as `cities`, which stand for it and others."""
    rows: int | None = None
    identity: str | None = None
    """`Log.identity` of the official rows. Where that is not known, their number has to do."""
    pipeline: str = "STHGCN"
    """Whose steps the protocol `published` takes for the next check-in."""


def on_github(repository: str, commit: str, path: str, sha256: str = "") -> DataFile:
    url = f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"
    return DataFile(path.rpartition("/")[2], [Download(url, f"sha256:{sha256}" if sha256 else "")])


def read_parts(paths: Sequence[Path], source: Source, reading: Reading) -> Tables:
    """A reader for files of training, validation and test rows, in that order."""
    return read_part_files(dict(enumerate(paths)), source, reading), None
