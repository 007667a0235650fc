import pytest

from bench.run.processes import call_named


@pytest.fixture
def in_process(monkeypatch):
    """Fits run in the test's own process, since starting a worker takes longer than they do."""
    monkeypatch.setattr(
        "bench.serve.fitting._in_worker",
        lambda function, *arguments, **options: call_named(f"bench.serve.learning:{function}", *arguments),
    )
