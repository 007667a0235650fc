"""Foursquare's check-ins, as Dingqi Yang and others have published them."""

from collections.abc import Sequence
from pathlib import Path

from bench.data.spec import DataFile, DatasetSpec, Download, on_github
lazy from bench.data.ingest.layouts import TSMC
lazy from bench.data.ingest.tables import read_checkins
lazy from bench.data.log import Tables
lazy from bench.data.reading import Reading
lazy from bench.data.source import Source

_FILES = {"nyc": "dataset_TSMC2014_NYC.txt", "tky": "dataset_TSMC2014_TKY.txt"}
_ARCHIVES = [
    Download(
        url,
        "sha256:cbe3fdab373d24b09b5fc53509c8958c77ff72b6c1a68589ce337d4f9a80235b",
        {f"dataset_tsmc2014/{name}": "" for name in _FILES.values()},
    )
    for url in (
        "http://www-public.imtbs-tsp.eu/~zhang_da/pub/dataset_tsmc2014.zip",
        "https://huggingface.co/datasets/Davidham3/FourSquare_NYC_TKY/resolve/"
        "96cd1044291c207b5056b6e01012df6a96b7b5fd/dataset_tsmc2014.zip",
    )
]
_STHGCNS_TOKYO = Download(
    "https://raw.githubusercontent.com/ant-research/Spatio-Temporal-Hypergraph-Model/"
    "27b595846d29019799485985bff49f9ed02c4ade/data/tky/raw.zip",
    "sha256:823cd400a8d67b360c50217c1e8141e566a2b804ca8af9feac9ff9c0f76220c7",
    {f"raw/{_FILES['tky']}": "sha256:85542c605ce708d8584637756590383a84e9bbdb71342d0d8e78858ba2a0e5c8"},
)
_TERMS = "Its authors ask for a citation."


def _read_tsmc(paths: Sequence[Path], source: Source, reading: Reading) -> Tables:
    return read_checkins(paths[0], source, reading, TSMC)


NYC = DatasetSpec(
    name="nyc",
    summary="Foursquare check-ins in New York, 2012–13 (Yang et al., IEEE TSMC 2015)",
    files=[DataFile(_FILES["nyc"], _ARCHIVES)],
    read=_read_tsmc,
    citations=["foursquare"],
    terms=_TERMS,
    groups=["cities"],
    rows=227_428,
    identity="658864c97833646a",
    pipeline="GETNext",
)
TOKYO = DatasetSpec(
    name="tky",
    summary="Foursquare check-ins in Tokyo, 2012–13 (Yang et al., IEEE TSMC 2015)",
    files=[DataFile(_FILES["tky"], [*_ARCHIVES, _STHGCNS_TOKYO])],
    read=_read_tsmc,
    citations=["foursquare"],
    terms=_TERMS,
    rows=573_703,
)
PHOENIX = DatasetSpec(
    name="phoenix",
    summary="Foursquare check-ins in Phoenix, 2012–13 (Yang et al., ACM TIST 2016)",
    files=[
        on_github(
            "Jev0987/nextPOIrec",
            "cb4d2b67b3c3e0454cdf839a7a5d1f84a0b95b04",
            "data/data_PHO.csv",
            "69ad2304ec7a45d879bf6e9d2073b4d8c9c5d86658af33109ac812b148d60857",
        )
    ],
    # Its stars are the place's, and not the visitor's.
    columns={"poi": "POI_id", "offset": "Zone", "rating": ""},
    citations=["foursquare_global"],
    groups=["cities"],
    rows=22_619,
    identity="6bbc9bdcb42a9f07",
)
