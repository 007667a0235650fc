"""The Yelp Open Dataset's JSON files. A review is a visit. They are large, so only what is needed is kept."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.data.ingest.cells import Cells
from bench.data.ingest.columns import Header
from bench.data.ingest.documents import json_records
from bench.data.ingest.formats import record_cells
from bench.data.ingest.tables import checkin_rows
from bench.data.log import Tables
from bench.data.reading import Fault, Reading
from bench.data.source import Source
from bench.errors import InputError, unknown_name

_BUSINESS = {"poi": "business_id", "name": "name", "lat": "latitude", "lon": "longitude", "category": "categories"}
_REVIEW = {"user": "user_id", "poi": "business_id", "time": "date", "rating": "stars"}
_CITIES_SHOWN = 40


def is_yelp(path: Path) -> bool:
    """Whether it is the file of reviews. Its companions can be found only by its name."""
    return path.match("yelp_academic_dataset_review.json*")


def read_yelp(reviews: Path, source: Source, reading: Reading) -> Tables:
    businesses, users = (reviews.with_name(reviews.name.replace("review", kind)) for kind in ("business", "user"))
    if not businesses.exists():
        raise InputError(f"Yelp's reviews need {businesses.name} beside them, in {reviews.parent}.")
    places = _places(businesses, source.city)
    wanted, faults = set(places.frame["poi"].dropna()), list[Fault]()
    records = json_records(reviews, faults)
    if source.city:
        records = (each if str(each.get("business_id")) in wanted else {} for each in records)
    rows = checkin_rows(record_cells(reviews, records, Header.of(_REVIEW)).tidied(faults), places, source, reading)
    if not users.exists():
        return rows, None
    pairs = _friendships(users, set(rows["user"]), reading)
    ends = {"user": "user_id", "friend": "friends"}
    return rows, record_cells(users, pairs, Header.of(ends)).frame


def _places(path: Path, city: str | None) -> Cells:
    faults, cities = list[Fault](), Counter[str]()

    def records() -> Iterator[dict[str, Any]]:
        for record in json_records(path, faults):
            cities[own := _plain(str(record.get("city")))] += 1
            yield record | {"categories": _listed(record.get("categories"))} if own == _plain(city or own) else {}

    cells = record_cells(path, records(), Header.of(_BUSINESS)).tidied(faults)
    if city and not len(cells.frame):
        raise unknown_name("city", city, [name for name, _ in cities.most_common(_CITIES_SHOWN)])
    return cells


def _friendships(path: Path, users: set[str], reading: Reading) -> Iterator[dict[str, Any]]:
    for record in json_records(path, reading.skipped):
        if (user := str(record.get("user_id"))) in users:
            friends = users.intersection(_listed(record.get("friends")))
            yield from ({"user_id": user, "friends": friend} for friend in friends)


def _listed(value: Any) -> list[str]:
    """Older releases have lists where newer ones join the names."""
    return value.split(", ") if isinstance(value, str) else list(map(str, value or []))


def _plain(city: str) -> str:
    return " ".join(city.casefold().split())
