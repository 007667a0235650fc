"""`audit`."""

import json
import textwrap
from typing import Annotated

from typer import Argument, Exit, Option

from bench.cli import options
from bench.report.console import make_console
lazy from bench.protocol.registry import choose_protocol
lazy from bench.run.auditing import audit_model


def command(
    model: Annotated[str, Argument(metavar="MODEL", help="A name from `list`, or a Python file.")],
    dataset: Annotated[
        str | None, Option(metavar="NAME|PATH", help="Check on this data, in place of the simulated town.")
    ] = None,
    preset: options.Preset = "default",
    changes: options.Changes = None,
    as_json: options.Json = False,
    protocol: options.Protocol = "strict",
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
    """Check that a model learns, repeats, ignores its batch and reads nothing that it may not."""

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
    settings = options.parse_changes(changes)
    chosen = choose_protocol(protocol)
    with make_console(stderr=True).status("Auditing") as status:
        findings = audit_model(model, preset, settings, source, chosen, lambda _, text: status.update(text))
    failed = sum(not finding.passed for finding in findings)
    if as_json:
        print(json.dumps([vars(finding) for finding in findings], indent=2))
        raise Exit(int(failed > 0))
    console = make_console()
    setting = None
    for finding in findings:
        if finding.setting != setting:
            setting = finding.setting
            console.print(setting, style="bold")
        console.print(
            f"  {'ok  ' if finding.passed else 'FAIL'}  {finding.check}", style="" if finding.passed else "red"
        )
        if finding.detail:
            console.print(f"        {finding.detail}")
        if finding.traceback:
            console.print(textwrap.indent(finding.traceback, " " * 8), style="dim")
    verdict = f"fails {failed} of" if failed else "passes all"
    console.print(f"\n{model} {verdict} {len(findings)} checks.", style="bold")
    raise Exit(int(failed > 0))
