"""`python -m docs.tables` writes the tables and pictures of the README and the manual again, from the shipped results.

A table stands between `<!-- table: NAME -->` and `<!-- end -->`.
"""

import re
import tempfile
from pathlib import Path

from tabulate import tabulate

from . import claims, leaderboard
from .figures import figures

ROOT = Path(__file__).parents[2]
_TABLES = leaderboard.TABLES | claims.TABLES
_BLOCK = re.compile(r"(?<=<!-- table: )([\w -]+) -->\n.*?(?=<!-- end -->)", re.S)


def outdated_pages() -> dict[Path, str]:
    """With the text that each should have."""
    pages = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
    return {path: fresh for path, text in pages.items() if (fresh := _BLOCK.sub(_filled, text)) != text}


def _filled(block: re.Match[str]) -> str:
    return f"{block[1]} -->\n{tabulate(_TABLES[block[1]](), 'keys', 'github', disable_numparse=True)}\n"


if __name__ == "__main__":
    for page, content in outdated_pages().items():
        page.write_text(content, "utf-8")
        print(f"Wrote {page.relative_to(ROOT)}. Read the words around its tables: they may no longer hold.")
    with tempfile.TemporaryDirectory() as folder:
        for name, plot in figures().items():
            (ROOT / "docs" / name).write_bytes(plot.save(Path(folder)))
