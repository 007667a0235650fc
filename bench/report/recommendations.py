"""Recommendations, for the terminal and for files."""

import io
from collections.abc import Callable

import pandas as pd
from rich.console import Console

from bench.report.console import plain_table, print_table, printable
from bench.report.formats import spreadsheet_text


def print_recommendations(console: Console, places: pd.DataFrame) -> None:
    for user, own in places.groupby("user", sort=False):
        console.print(f"\nFor user {printable(user)}\n", style="bold")
        km = own["km"].map("{:.1f}".format).where(own["km"].notna(), "")
        texts = own.assign(km=km)[["poi", "name", "category", "km", "reason"]]
        texts = texts.loc[:, (texts != "").any()]
        table = plain_table(["#", *texts], [])
        for rank, row in zip(own["rank"], texts.itertuples(index=False), strict=True):
            table.add_row(str(rank), *map(printable, row))
        print_table(console, table)


def _separated(separator: str) -> Callable[[pd.DataFrame], bytes]:
    def write(places: pd.DataFrame) -> bytes:
        guarded = {name: places[name].map(spreadsheet_text) for name in ("user", "poi", "name", "category", "reason")}
        return places.assign(**guarded).to_csv(sep=separator, index=False, lineterminator="\r\n").encode("utf-8-sig")

    return write


def _parquet(places: pd.DataFrame) -> bytes:
    places.to_parquet(file := io.BytesIO(), index=False)
    return file.getvalue()


WRITERS: dict[str, Callable[[pd.DataFrame], bytes]] = {
    ".csv": _separated(","),
    ".tsv": _separated("\t"),
    ".jsonl": lambda places: places.to_json(orient="records", lines=True, force_ascii=False).encode(),
    ".parquet": _parquet,
}
