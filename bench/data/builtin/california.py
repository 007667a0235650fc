"""Gowalla in California, as GETNext's authors filtered and split it."""

from collections.abc import Sequence
from pathlib import Path

from bench.data.spec import DataFile, DatasetSpec, on_github, read_parts
lazy from bench.data.log import Tables
lazy from bench.data.reading import Reading
lazy from bench.data.source import Source


def _file(part: str, sha256: str = "") -> DataFile:
    commit = "9f932663cbf61703af9ea6907409d81f9a57b790"
    return on_github("Skyyyy0920/MTNet", commit, f"dataset/Gowalla-CA/Gowalla-CA_{part}.csv", sha256)


_HELD_OUT = [
    _file("val", "c9fedeb2b755afdc74d8bcd9ab9134ae7fa49d167273d3175d77092aea7c40bf"),
    _file("test", "2e462efd582919dcd9c5b383e9682a9ca01bcc79b61c4fca263cd1fd1b15efb0"),
]


def _read_as_one(paths: Sequence[Path], source: Source, reading: Reading) -> Tables:
    rows, friends = read_parts(paths, source, reading)
    return rows.drop(columns="part"), friends


CALIFORNIA = DatasetSpec(
    name="ca",
    summary="Gowalla check-ins in California, 2009–10, with GETNext's split as --protocol given",
    files=[_file("train"), *_HELD_OUT],
    read=read_parts,
    citations=["gowalla", "getnext_data"],
)
CALIFORNIA_TAIL = DatasetSpec(
    name="gowalla-ca-tail",
    summary="The last two months of GETNext's California, 2010 (Cho et al., KDD 2011; Yang et al., SIGIR 2022)",
    files=_HELD_OUT,
    read=_read_as_one,
    citations=["gowalla", "getnext_data"],
    groups=["cities"],
    rows=48_104,
    identity="f01c0f0ca7360528",
)
