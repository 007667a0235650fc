"""Which commit each model's scores are held to, and a copy of the tree at that commit."""

import io
import re
import subprocess
import tarfile
from functools import cache

VERSIONS_FILE = "bench/registry/versions.py"
_MODEL = r"^    version = ([0-9]+)"
_HARNESS, _KIT = r"^HARNESS_VERSION = ([0-9]+)", r"^KIT_VERSION = ([0-9]+)"
_FOLDERS = ("bench", "models", "baselines", "tests")


def git(root, *words):
    return subprocess.run(["git", "-C", root, *words], capture_output=True, check=True).stdout


def has_history(root):
    try:
        return git(root, "rev-parse", "--show-prefix", "HEAD").startswith(b"\n")
    except OSError, subprocess.CalledProcessError:
        return False


def base_of(root, model_file):
    """The commit that gave the model and the harness their present versions, or None if one has just been raised.

    Results may have been stored at any commit since, so every later one must give the same scores. Where the main
    branch has the same versions, it has passed this check, and stands in for that commit.
    """
    declarations = [(model_file, _MODEL), (VERSIONS_FILE, _HARNESS)]

    def has_present_versions(commit):
        return all(_declared(root, commit, *each) == _declared(root, None, *each) for each in declarations)

    if not has_present_versions("HEAD"):
        return None
    if (main := _fork_from_main(root)) and has_present_versions(main):
        return main
    pattern = f"{_MODEL}|{_HARNESS}"
    return git(root, "log", "-1", "--format=%H", "-G", pattern, "--", model_file, VERSIONS_FILE).decode().strip()


def kit_has_risen(root, commit):
    return _declared(root, commit, VERSIONS_FILE, _KIT) != _declared(root, None, VERSIONS_FILE, _KIT)


@cache
def changed_since(root, commit):
    """The files that differ between the commit and the working tree."""
    tracked = git(root, "diff", "--name-only", "--no-renames", commit)
    new = git(root, "ls-files", "--others", "--exclude-standard")
    return set((tracked + new).decode().splitlines())


def export(root, commit, folder):
    with tarfile.open(fileobj=io.BytesIO(git(root, "archive", commit, *_FOLDERS))) as archive:
        archive.extractall(folder, filter="data")
    return folder


@cache
def _fork_from_main(root):
    try:
        fork = git(root, "merge-base", "HEAD", "origin/main")
    except subprocess.CalledProcessError:
        return None
    return None if fork == git(root, "rev-parse", "HEAD") else fork.decode().strip()


def _declared(root, commit, file, pattern):
    """The version in a file at a commit, or in the working tree for None."""
    try:
        text = (root / file).read_bytes() if commit is None else git(root, "show", f"{commit}:{file}")
    except subprocess.CalledProcessError:
        return None
    return re.findall(pattern, text.decode(), re.M)
