"""`python -m benchmarks [SECTION…]` prints each section's tables as Markdown. Run nothing beside it."""

import argparse

from tabulate import tabulate

from . import commands, gpu, growth, guard, papers, peers, practice, races, release, solvers

SECTIONS = {
    "board": release.board,
    "deep": release.deep_models,
    "tuning": release.tuning,
    "busy": release.busy_core,
    "first": release.first_command,
    "peers": peers.tables,
    "large": peers.large_tables,
    "solvers": solvers.tables,
    "implicit": races.tables,
    "papers": papers.tables,
    "growth": growth.tables,
    "world": growth.world,
    "sizes": growth.paper_sizes,
    "commands": commands.tables,
    "practice": practice.tables,
    "guard": guard.tables,
    "gpu": gpu.tables,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
parser.add_argument("--model", action="append", help="Only this model's rows. Repeatable.")
arguments = parser.parse_args()
if unknown := sorted(set(arguments.sections) - set(SECTIONS)):
    parser.error(f"there is no section {unknown[0]}")
for section in arguments.sections or SECTIONS:
    for title, rows in SECTIONS[section](lambda name: name in (arguments.model or [name])):
        print(f"\n### {title}\n\n{tabulate(rows, 'keys', 'github', disable_numparse=True)}", flush=True)
