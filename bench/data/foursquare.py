"""The Foursquare files of Yang, Zhang, Zheng and Yu (IEEE TSMC 2015): tabs, Latin-1, no header."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute

from bench.data.cells import parse_cells, read_bytes
from bench.data.log import Log, build_log

FILE_PATTERN = "dataset_TSMC2014_*.txt"
_COLUMNS = ["user", "poi", "category_id", "category", "lat", "lon", "offset", "time"]


def read_foursquare(path: Path) -> Log:
    cells = parse_cells(path, read_bytes(path).decode("latin-1"), "\t", _COLUMNS)
    instants = pyarrow.compute.strptime(
        pa.array(cells.text("time")), "%a %b %d %H:%M:%S +0000 %Y", "s", error_is_null=True
    )
    time = pd.Series(instants.cast(pa.int64()).to_numpy(zero_copy_only=False), cells.frame.index)
    cells.refuse(time.isna(), "time", "is not written like 'Tue Apr 03 18:00:09 +0000 2012'")
    minutes = cells.numbers("offset")
    cells.refuse(~(minutes.abs() <= 24 * 60), "offset", "is not a time zone's offset in minutes")
    rows = cells.frame.assign(user=cells.text("user"), poi=cells.text("poi"), time=time, offset=minutes * 60)
    return build_log(rows.assign(**cells.coordinates()))
