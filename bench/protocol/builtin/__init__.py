"""The protocols that come with poimark. Each file defines one, and is found without being listed."""

import ast
from pathlib import Path


def protocol_summaries() -> dict[str, str]:
    """By name. They are read from the source, so that `list` imports nothing heavy."""
    summaries = {}
    for file in sorted(Path(__file__).parent.glob("[!_]*.py")):
        keywords = [node for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.keyword)]
        texts = {each.arg: each.value.value for each in keywords if isinstance(each.value, ast.Constant)}
        summaries[str(texts["name"])] = str(texts["summary"])
    return summaries
