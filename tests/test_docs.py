"""The README and the manual, against the shipped results."""

import importlib

from support import ROOT


def test_their_tables_are_those_of_the_shipped_results(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    assert not list(importlib.import_module("docs.tables.__main__").outdated_pages()), "Run: python -m docs.tables"
