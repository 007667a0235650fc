"""The command line. Each command imports what it needs when it runs, so that `--help` stays quick."""

import gc
import io
import sys

import typer

from bench.cli import audit, check, compare, data, fit, leaderboard, listing, recommend, report, run, studies, tune
from bench.cli.invocation import same_command
from bench.errors import InputError, UnavailableDataError

app = typer.Typer(
    help="poimark: fair, fast benchmarks for point-of-interest recommendation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(run.command)
app.command("tune")(tune.command)
app.command("leaderboard")(leaderboard.command)
app.command("compare")(compare.command)
studies.add_to(app)
app.command("report")(report.command)
app.command("fit")(fit.command)
app.command("recommend")(recommend.command)
app.command("list")(listing.command)
app.command("data")(data.command)
app.command("audit")(audit.command)
app.command("check")(check.command)


def main() -> None:
    gc.set_threshold(100_000)  # Imports make many objects and little garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every locale can write every name.
    try:
        app()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        if isinstance(error, UnavailableDataError):
            print(f"To try poimark on simulated data instead: {same_command(dataset='demo')}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # Or leaving would search all of them once more.
