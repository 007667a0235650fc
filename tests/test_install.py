"""poimark as users get it: installed, and run from a folder that has its own `models` and `baselines`."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from bench.registry import find_model, registered_models
from bench.registry.defaults import tuned_defaults
from support import ROOT

FOLDERS = ("bench", "models", "baselines", "leaderboards")


def call(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, encoding="utf-8", check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def install(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    for name in ("models", "baselines"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise ImportError('this is the user\\'s own package')")

    def from_(kind):
        if kind == "wheel":
            call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", source)
            (target,) = tmp_path.glob("dist/*.whl")
        else:
            for words in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
                call("git", *words.split(), cwd=source)
            target = f"git+{source.as_uri()}"
        call(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, target)
        assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {
            *("bench", "bin", "poimark_models", "poimark_baselines", "poimark_leaderboards")
        }
        assert len(list(site.glob("*/**/*.py"))) == sum(len(list((ROOT / name).rglob("*.py"))) for name in FOLDERS)
        environment = os.environ | {"PYTHONPATH": str(site)}
        where = "import bench, poimark_models; print(bench.__file__, poimark_models.__file__)"
        assert call(sys.executable, "-c", where, env=environment).count(str(site)) == 2
        return environment

    return from_


@pytest.mark.parametrize(
    ("kind", "program"), [("wheel", ["-m", "bench"]), pytest.param("git", ["site/bin/poimark"], marks=pytest.mark.full)]
)
def test_demo_runs(install, kind, program):
    models = ["frequency", "lightgcn", *(["s2dcrec"] if kind == "wheel" else [])]
    words = ["run", *models, "--dataset", "demo", "--task", "topk", "--set", "epochs=1", "--json"]
    results = json.loads(call(sys.executable, *program, *words, env=(environment := install(kind))))
    assert "The check passes" in call(sys.executable, *program, "check", "frequency", env=environment)
    assert [(result["model"], result["status"]) for result in results] == [(model, "ok") for model in models]
    assert results[1]["settings"].items() >= tuned_defaults(find_model("lightgcn"))["topk"].settings.items()


@pytest.mark.full
def test_the_readmes_first_command(install):
    words = re.search(r"&& \.venv/bin/python (-m bench .*)", (ROOT / "README.md").read_text(encoding="utf-8"))[1]
    tables = call(sys.executable, *words.split(), env=(environment := install("wheel")))
    assert all(name in tables for name in registered_models())
    assert "report.html" in call(sys.executable, "-m", "bench", "report", env=environment)
    assert "{lightgcn," in call(sys.executable, "-m", "bench", "leaderboard", "--format", "bibtex", env=environment)
