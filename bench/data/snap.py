"""SNAP's Gowalla and Brightkite files (Cho, Myers and Leskovec, KDD 2011): tabs, no header."""

from pathlib import Path

from bench.data.delimited import read_headerless
from bench.data.log import Tables
from bench.data.reading import Reading
from bench.data.source import Source
from bench.data.tables import checkin_rows, read_places


def read_snap(path: Path, source: Source, reading: Reading) -> Tables:
    """Friends come from the file of edges, if it lies beside the check-ins."""
    cells = read_headerless(path, ["user", "time", "lat", "lon", "poi"], "utf-8")
    rows = checkin_rows(cells, read_places(source.pois, source), source, reading)
    for edges in sorted(path.parent.glob(f"{path.name.partition('_')[0]}_edges.txt*")):
        friends = read_headerless(edges, ["user", "friend"], "utf-8")
        return rows, friends.frame[friends.settle(reading)]
    return rows, None
