"""Gowalla and Brightkite, as SNAP publishes them."""

from collections.abc import Sequence
from pathlib import Path

from bench.data.spec import DataFile, DatasetSpec, Download, on_github
lazy from bench.data.ingest.layouts import SNAP
lazy from bench.data.ingest.tables import read_checkins
lazy from bench.data.log import Tables
lazy from bench.data.reading import Reading
lazy from bench.data.source import Source


def _on_snap(name: str, checksum: str = "", is_optional: bool = False) -> DataFile:
    return DataFile(name, [Download(f"https://snap.stanford.edu/data/{name}", checksum)], is_optional)


def _read(paths: Sequence[Path], source: Source, reading: Reading) -> Tables:
    return read_checkins(paths[0], source, reading, SNAP)


# The friends come first, so that downloaded check-ins are never there without them.
GOWALLA = DatasetSpec(
    name="gowalla",
    summary="Gowalla check-ins worldwide, with friends, 2009–10 (Cho et al., KDD 2011)",
    files=[
        _on_snap("loc-gowalla_edges.txt.gz", "md5:68bce8dc51609fe32bbd95e668aaf65e", is_optional=True),
        _on_snap("loc-gowalla_totalCheckins.txt.gz", "md5:8ebd5ed2dd376d8982987c49429cb9f9"),
    ],
    read=_read,
    citations=["gowalla"],
)
BRIGHTKITE = DatasetSpec(
    name="brightkite",
    summary="Brightkite check-ins worldwide, with friends, 2008–10 (Cho et al., KDD 2011)",
    files=[_on_snap("loc-brightkite_edges.txt.gz", is_optional=True), _on_snap("loc-brightkite_totalCheckins.txt.gz")],
    read=_read,
    citations=["gowalla"],
)
GOWALLA_NYC = DatasetSpec(
    name="gowalla-nyc",
    summary="Gowalla check-ins in New York, 2009–10 (Cho et al., KDD 2011)",
    files=[
        on_github(
            "rohitpandey13/academy",
            "7e7919ac6ad5b4c299c7368c05953964820acb8f",
            "tutorials/geo-located-data/jupyter/notebooks/data/gowalla_events.csv.gz",
            "82bde51330ab2532dea8965197464dcdc5c29b89511656af7e76c226b79061f5",
        )
    ],
    read=_read,
    citations=["gowalla"],
    groups=["cities"],
    rows=138_957,
    identity="f49c505f54685a37",
)
