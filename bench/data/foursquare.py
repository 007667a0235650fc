"""The Foursquare files of Yang, Zhang, Zheng and Yu (IEEE TSMC 2015): tabs, Latin-1, no header."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bench.data.cells import MAX_FIELD_BYTES, categorical
from bench.data.delimited import read_headerless
from bench.data.log import Tables
from bench.data.reading import Reading
from bench.data.source import Source
from bench.data.tables import read_places, with_places
from bench.data.times import offsets_in

_COLUMNS = ["user", "poi", "category_id", "category", "lat", "lon", "offset", "time"]
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]


def read_foursquare(path: Path, source: Source, reading: Reading) -> Tables:
    cells = read_headerless(path, _COLUMNS, "latin-1")
    instants = _instants(pa.array(cells.text("time")))
    cells.reject(instants.is_null(), "time", "is not written like 'Tue Apr 03 18:00:09 +0000 2012'")
    time = instants.cast(pa.int64()).fill_null(0).to_numpy()
    minutes = cells.numbers("offset")
    cells.reject(~(minutes.abs() <= 24 * 60), "offset", "is not a time zone's offset in minutes")
    offset = offsets_in(source.timezone, time) if source.timezone else minutes * 60
    reading.times = f"UTC, with local time from {source.timezone or 'the offset of each row'}"
    columns = {role: cells.ids(role) for role in ("user", "poi")} | cells.coordinates()
    columns |= {role: categorical(cells.frame[role]) for role in ("category_id", "category")}
    rows = pd.DataFrame(columns).assign(time=time, offset=offset)
    rows = with_places(rows, read_places(source.pois, source), source, reading)
    return rows[cells.settle(reading)], None


def _instants(text: pa.Array) -> pa.Array:
    """Null where a time is written otherwise. Arrow knows no names of days and months on Windows before version 27."""
    month = pc.index_in(pc.utf8_title(pc.utf8_slice_codeunits(text, 4, 7)), pa.array(_MONTHS, text.type))
    rest = pc.utf8_slice_codeunits(text, 8, MAX_FIELD_BYTES)
    numeric = pc.binary_join_element_wise(pc.add(month, 1).cast(text.type), rest, pa.scalar(" ", text.type))
    return pc.strptime(numeric, "%m %d %H:%M:%S +0000 %Y", "s", error_is_null=True)
