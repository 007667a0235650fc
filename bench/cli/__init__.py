"""The command line. Its commands import lazily, so that `--help` stays quick."""

import gc
import io
import logging
import sys
from functools import partial

import typer

from bench.cli import (
    audit,
    check,
    compare,
    data,
    exchange,
    fit,
    leaderboard,
    listing,
    recommend,
    report,
    run,
    studies,
    tune,
)
from bench.cli.invocation import same_command
from bench.cli.repeats import CommandWithoutRepeats
from bench.errors import InputError, UnavailableDataError
from bench.report.console import PrintableFormatter, printable

app = typer.Typer(
    help="poimark: fair, fast benchmarks for point-of-interest recommendation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_command = partial(app.command, cls=CommandWithoutRepeats)
_command("run")(run.command)
_command("tune")(tune.command)
_command("leaderboard")(leaderboard.command)
_command("compare")(compare.command)
studies.add_to(app)
_command("report")(report.command)
_command("export")(exchange.export_command)
_command("score")(exchange.score_command)
_command("fit")(fit.command)
_command("recommend")(recommend.command)
_command("list")(listing.command)
_command("data")(data.command)
_command("audit")(audit.command)
_command("check")(check.command)


def main() -> None:
    gc.set_threshold(100_000)  # Imports make many objects and little garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every locale can write every name.
    if logging.lastResort:
        logging.lastResort.setFormatter(PrintableFormatter())
    try:
        app()
    except InputError as error:
        print(printable(f"error: {error}", keeps_lines=True), file=sys.stderr)
        if isinstance(error, UnavailableDataError):
            print(f"To try poimark on simulated data instead: {same_command(dataset='demo')}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # Or leaving would search all of them once more.
