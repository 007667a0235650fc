"""The three models of docs/writing-models.md."""

import re

import pytest

from bench import api
from support import ROOT

DOCS = ROOT / "docs"
EXAMPLES = {"next_step": ("next", "mrr"), "gru_port": ("next", "mrr"), "hetero_gnn": ("topk", "recall@20")}


@pytest.fixture(params=EXAMPLES)
def example(request):
    if request.param == "hetero_gnn":
        pytest.importorskip("torch_geometric")
    return DOCS / "examples" / f"{request.param}.py"


def test_it_clearly_beats_popularity(example):
    task, metric = EXAMPLES[example.stem]
    rows = api.run([example, "popularity"], dataset="demo", tasks=task, jobs=1)
    reached = rows[rows["task"] == task].set_index("model")[metric]
    assert reached[example.stem] > 2.5 * reached["popularity"]


def test_it_passes_the_audit(example):
    findings = api.audit(example)
    assert findings["passed"].all(), findings[~findings["passed"]].to_string()


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_page_shows_the_whole_file_in_its_order(name):
    sections = (DOCS / "writing-models.md").read_text("utf-8").split("\n## ")[1:]
    (section,) = (text for text in sections if f"](examples/{name}.py)" in text)
    blocks = re.findall(r"^```python\n(.*?)^```", section, re.M | re.S)
    source = (DOCS / "examples" / f"{name}.py").read_text("utf-8")
    assert all(block in source for block in blocks)
    assert "".join(blocks).split() == source.split()
