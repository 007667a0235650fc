"""The check of versions, on a repository of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

from support import ROOT


def test_other_arithmetic_fails_until_the_version_rises_and_a_rewording_passes(tmp_path):
    for name in ("bench", "models", "baselines", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))

    def commit():
        for words in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
            subprocess.run(["git", *words.split()], check=True, capture_output=True)

    def edit(path, old, new):
        text = Path(path).read_text("utf-8")
        assert old in text
        Path(path).write_text(text.replace(old, new), "utf-8")

    def check():
        words = [sys.executable, "-B", "-m", "tests.versions", "markov", "frequency"]
        done = subprocess.run(words, capture_output=True, encoding="utf-8", check=False)
        return done.returncode, done.stdout + done.stderr

    commit()
    edit("baselines/markov.py", "1e-4 * train.popularity", "2e-4 * train.popularity")
    edit("baselines/frequency.py", "train.popularity / len(train)", "train.popularity * (1 / len(train))")
    commit()
    edit("bench/evaluate/scoring.py", "some of its scores are NaN", "it gave NaN")
    commit()
    status, printed = check()
    assert (status, "markov gives other numbers" in printed, "frequency gives" in printed) == (1, True, False), printed
    edit("baselines/markov.py", "version = 1", "version = 2")
    assert check()[0] == 0
