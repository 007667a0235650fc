"""`python -m benchmarks [SECTION…]` prints each section's tables as Markdown. Run nothing beside it."""

import argparse

from tabulate import tabulate

from . import commands, gpu, growth, guard, papers, peers, practice, races

SECTIONS = {
    "peers": peers.tables,
    "implicit": races.tables,
    "papers": papers.tables,
    "growth": growth.tables,
    "sizes": growth.paper_sizes,
    "commands": commands.tables,
    "practice": practice.tables,
    "tuning": commands.tuning,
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
