"""`export` and `score`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bench.cli import options
lazy from bench.cli.invocation import as_score_command
lazy from bench.cli.output import show_tables
lazy from bench.exchange.export import export
lazy from bench.exchange.question import pose_question
lazy from bench.exchange.scoring import check_name, score_tables
lazy from bench.protocol.registry import choose_protocol
lazy from bench.report.console import make_console
lazy from bench.report.leaderboard import make_leaderboard
lazy from bench.report.leaderboard_tables import leaderboard_tables
lazy from bench.report.view import View
lazy from bench.run.records import plain_fields
lazy from bench.run.store import Store

_Task = Annotated[list[str] | None, Option("--task", metavar="TASK", help="next, topk or ctr. By default, next.")]


def export_command(
    to: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")],
    dataset: options.Dataset = None,
    tasks: _Task = None,
    as_json: options.Json = False,
    protocol: options.Protocol = "strict",
    target_time: options.TargetTime = False,
    min_poi_checkins: options.MinPoiCheckins = None,
    core: options.Core = None,
    negatives: options.Negatives = None,
    folds: options.Folds = None,
    data_dir: options.DataDir = None,
    columns: options.Columns = None,
    pois: options.Pois = None,
    timezone: options.Timezone = None,
    times_are: options.TimesAre = None,
    dates: options.Dates = None,
    city: options.City = None,
    bbox: options.Bbox = None,
    friends_before: options.FriendsBefore = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    skip_broken: options.SkipBroken = False,
) -> None:
    """Write a split and its queries as Parquet files, for a system outside poimark."""

    source = options.make_source(
        dataset,
        data_dir,
        columns,
        pois,
        timezone,
        times_are,
        dates,
        city,
        bbox,
        friends_before,
        header,
        encoding,
        skip_broken,
    )
    chosen = choose_protocol(protocol, min_poi_checkins, target_time, core, negatives, folds)
    question = pose_question(source, chosen, tasks or [])
    paths = export(question, to)
    queries = sum(len(fold.test.queries) for fold in question.folds)
    if as_json:
        print(
            json.dumps({"folder": str(to), "files": [str(path) for path in paths], "test_queries": queries}, indent=2)
        )
        return
    names = ", ".join(dict.fromkeys(path.stem for path in paths))
    where = f"each of {len(question.folds)} folders in {to}" if len(question.folds) > 1 else to
    wanted = "query, poi and score" if question.task.scores_pairs else "query, poi, and rank or score"
    make_console().print(
        f"Wrote {names} to {where}, with {queries:,} test queries for {question.task.name}.\n"
        f"Answer them in a table with the columns {wanted}, and then run:\n  {as_score_command()}"
    )


def score_command(
    files: Annotated[
        list[Path], Argument(metavar="FILE", help="A table with query, poi, and rank or score. Several are seeds.")
    ],
    name: Annotated[str, Option("--name", metavar="NAME", help="The name of the row.")],
    dataset: options.Dataset = None,
    tasks: _Task = None,
    out: options.Out = Path("results"),
    as_json: options.Json = False,
    protocol: options.Protocol = "strict",
    target_time: options.TargetTime = False,
    min_poi_checkins: options.MinPoiCheckins = None,
    core: options.Core = None,
    negatives: options.Negatives = None,
    folds: options.Folds = None,
    data_dir: options.DataDir = None,
    columns: options.Columns = None,
    pois: options.Pois = None,
    timezone: options.Timezone = None,
    times_are: options.TimesAre = None,
    dates: options.Dates = None,
    city: options.City = None,
    bbox: options.Bbox = None,
    friends_before: options.FriendsBefore = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    skip_broken: options.SkipBroken = False,
) -> None:
    """Make a leaderboard's row from predictions that were made outside poimark."""

    check_name(name)
    source = options.make_source(
        dataset,
        data_dir,
        columns,
        pois,
        timezone,
        times_are,
        dates,
        city,
        bbox,
        friends_before,
        header,
        encoding,
        skip_broken,
    )
    chosen = choose_protocol(protocol, min_poi_checkins, target_time, core, negatives, folds)
    store = Store(out)
    test_set, results = score_tables(files, name, pose_question(source, chosen, tasks or []), store)
    if as_json:
        print(json.dumps([plain_fields(result) for result in results], indent=2))
    else:
        leaderboard = make_leaderboard(test_set, store.results(test_set))
        show_tables(leaderboard_tables([leaderboard], View()), "terminal", None)
