"""Positions, from two columns of degrees, or from one that holds a WKT point or a pair."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bench.data.ingest.cells import Cells
from bench.data.ingest.columns import PAIRS
from bench.errors import InputError

_NUMBER = r"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?"
_PAIR = (
    rf"(?i)^(?:srid=4326;)?(?P<point>point\s*z?\s*)?(?P<bracket>[\[(])?\s*"
    rf"(?P<first>{_NUMBER})\s*(?P<gap>[,;| ])\s*(?P<second>{_NUMBER})(?:\s*[,| ]\s*{_NUMBER})?\s*[\])]?$"
)


def read_positions(cells: Cells) -> dict[str, pd.Series]:
    """`lat` and `lon` in degrees, if the table has any. A row with only one of them, or at (0, 0), has no position."""
    if ("lat" in cells) != ("lon" in cells):
        has, lacks = ("lat", "lon") if "lat" in cells else ("lon", "lat")
        raise InputError(f"{cells.table} has a {has} but no {lacks}. Name it with --column {lacks}=NAME.")
    if "lat" in cells:
        return _in_degrees(cells, cells.numbers("lat"), cells.numbers("lon"), ("lat", "lon"))
    role = next((role for role in PAIRS if role in cells), None)
    return _read_pairs(cells, role) if role else {}


def _read_pairs(cells: Cells, role: str) -> dict[str, pd.Series]:
    text = cells.frame[role]
    found = pc.extract_regex(pa.array(text, pa.large_string()), _PAIR)
    parts = {field.name: pc.struct_field(found, field.name) for field in found.type}
    first, second = (
        pd.Series(parts[name].cast(pa.float64()).to_numpy(zero_copy_only=False), text.index)
        for name in ("first", "second")
    )
    if 2 * first.count() <= text.count():
        cells.leave_unused(role)
        return {}
    cells.reject(
        first.isna() & text.notna() & ~text.str.upper().str.endswith("EMPTY").fillna(False), role, "is not a point"
    )
    is_lon_first = _is_lon_first(cells, parts, first, second) if role == "position" else role == "lonlat"
    lat, lon = (second, first) if is_lon_first else (first, second)
    return _in_degrees(cells, lat, lon, (role, role))


def _is_lon_first(cells: Cells, parts: dict[str, pa.Array], first: pd.Series, second: pd.Series) -> bool:
    """WKT says so, and only a longitude exceeds 90. Otherwise custom decides, and the user is told."""
    if pc.any(pc.not_equal(parts["point"], "")).as_py():
        return True
    if (first.abs() > 90).sum() != (second.abs() > 90).sum():
        return bool((first.abs() > 90).sum() > (second.abs() > 90).sum())
    # A list is written as GeoJSON does, and plain text as maps do.
    is_list = bool(pc.any(pc.or_(pc.equal(parts["bracket"], "["), pc.equal(parts["gap"], "|"))).as_py())
    taken, other = ("longitude", "latlon") if is_list else ("latitude", "lonlat")
    name = cells.names["position"]
    cells.remarks.append(
        f"The pairs in '{name}' were read with the {taken} first. If that is wrong, give --column {other}={name}."
    )
    return is_list


def _in_degrees(cells: Cells, lat: pd.Series, lon: pd.Series, roles: tuple[str, str]) -> dict[str, pd.Series]:
    leave_out = " ".join(f"--column {role}=" for role in dict.fromkeys(roles))
    is_swapped = (lat.abs() > 90) & (lat.abs() <= 180) & (lon.abs() <= 90)
    cells.reject(is_swapped, roles[0], "is not between -90 and 90, so lat and lon may be swapped")
    not_degrees = f"so the positions are not degrees (WGS 84). Give {leave_out} to leave them out, or convert them"
    cells.reject(lat.abs() > 90, roles[0], f"is not between -90 and 90, {not_degrees}")
    cells.reject(lon.abs() > 180, roles[1], f"is not between -180 and 180, {not_degrees}")
    is_unplaced = ~(lat.abs() <= 90) | ~(lon.abs() <= 180) | ((lat == 0) & (lon == 0))
    return {"lat": lat.mask(is_unplaced), "lon": lon.mask(is_unplaced)}
