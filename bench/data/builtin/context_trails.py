"""Petaling Jaya, from Context Trails. Its layout says how the times and categories are meant."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.data.spec import DataFile, DatasetSpec, on_github
lazy from bench.data.ingest.tables import read_checkins
lazy from bench.data.log import Tables
lazy from bench.data.reading import Reading
lazy from bench.data.source import Source


def _file(name: str, sha256: str) -> DataFile:
    commit = "57a34ca9096aa3e8401a6acf428f97db239952fa"
    return on_github("pablosanchezp/ContextTrailsData", commit, f"data/PetalingJaya/{name}", sha256)


def _read(paths: Sequence[Path], source: Source, reading: Reading) -> Tables:
    trails, places = paths
    return read_checkins(trails, replace(source, pois=places if source.pois is None else source.pois), reading)


PETALING_JAYA = DatasetSpec(
    name="petaling-jaya",
    summary="Foursquare check-ins in Petaling Jaya, 2017–18 (Sánchez et al., 2025, after Monti et al.)",
    files=[
        _file(
            "Q864965_PetalingJaya_trails_weather.zip",
            "bbd6054d490aa7cf573ec25c5688a682c94a0d3605e55473cefe6aab57600766",
        ),
        _file(
            "POIS_INFO_Q864965_PetalingJaya_lvl1_categories.csv",
            "ed77027a041c72ab1ea50e6a6a7eb5032b1bd41dd6c84436e5c158373e415730",
        ),
    ],
    read=_read,
    citations=["context_trails"],
    groups=["cities"],
    rows=153_543,
    identity="d73e83bad110676d",
)
