"""`python -m tests.versions [MODEL...]` fails if a model's scores have changed and no version has risen.

Each model whose code has changed is fitted briefly at its base commit and in the working tree, on this machine.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bench.registry import find_model, registered_models
from bench.registry.fingerprint import local_files
from bench.registry.specs import package_folders

from . import history

ROOT = Path(__file__).parents[2]
_SHARED = ("bench/data/", "bench/protocol/", "bench/kit/", "bench/evaluate/", "bench/registry/")
_ROUNDING = 1e-3
"""Of a score, or of a typical one that moved. Two epochs of Adam make the rounding of one sum this much larger."""


def faults(names):
    by_base = defaultdict(list)
    for name in names:
        files = _files_of(name)
        base = history.base_of(ROOT, files[0])
        if base and any(path in files or path.startswith(_SHARED) for path in history.changed_since(ROOT, base)):
            by_base[base].append(name)
    if not by_base:
        print("No model's code has changed since its version was set.")
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(lambda base: list(_compare(base, by_base[base])), by_base):
            yield from found


def _compare(base, names):
    print(f"Fitting at {base[:8]} and now: {', '.join(names)}.", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        tree = history.export(ROOT, base, Path(scratch, "tree"))
        # The base's settings serve both, since settings are in a result's key.
        settings = _probe(tree, {name: {} for name in names}, Path(scratch, "before"))
        _probe(ROOT, settings, Path(scratch, "after"))
        for name, titles in settings.items():
            files = ([Path(scratch, side, f"{name}.{title}.npz") for side in ("before", "after")] for title in titles)
            moved = [title for title, pair in zip(titles, files, strict=True) if _differ(*pair)]
            if moved:
                yield f"{name} gives other numbers than at {base[:8]}, on: {'; '.join(moved)}. {_remedy(name, base)}"


def _remedy(name, base):
    changed, files = history.changed_since(ROOT, base), _files_of(name)
    remedy = f"Raise `version` in {files[0]}."
    if any(path.startswith("bench/kit/") for path in changed) and not history.kit_has_risen(ROOT, base):
        remedy += f" If the cause is in bench/kit, raise KIT_VERSION in {history.VERSIONS_FILE} too."
    if changed.isdisjoint(files):
        remedy += " If all models are affected, raise HARNESS_VERSION there instead."
    return remedy


def _probe(tree, orders, folder):
    folder.mkdir()
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
    # Numba's cache would not notice an edit to a function that a kernel in another file inlines.
    environment = os.environ | one_thread | {"NUMBA_CACHE_DIR": str(folder / "numba")}
    words = [sys.executable, tree / "tests/versions/probe.py", json.dumps(orders), folder]
    subprocess.run(words, cwd=folder, env=environment, check=True)
    return json.loads((folder / "settings.json").read_text())


def _differ(before_file, after_file):
    if not after_file.exists():
        return False  # It no longer declares the task.
    before, after = np.load(before_file), np.load(after_file)
    if before["scores"].shape != after["scores"].shape:
        return True
    if np.array_equal(before["scores"], after["scores"]):
        # With no rounding between them, the grades must be the same too.
        return any(_beyond_rounding(before[name], after[name]) for name in before.files if name in after.files)
    return _beyond_rounding(before["scores"], after["scores"])


def _beyond_rounding(before, after):
    if before.shape != after.shape:
        return True
    before, after = (np.nan_to_num(each.astype(float)).clip(-1e300, 1e300) for each in (before, after))
    moved = before != after
    size = np.minimum(np.abs(before), np.abs(after))[moved]
    return moved.any() and (np.abs(before - after)[moved] > _ROUNDING * np.maximum(size, np.median(size))).any()


def _files_of(name):
    """The model's file first, then those that it imports, as paths in the repository."""
    folders = {folder: package.removeprefix("poimark_") for package, folder in package_folders().items()}
    return [
        f"{inner}/{file.relative_to(folder).as_posix()}"
        for file in local_files(find_model(name))
        for folder, inner in folders.items()
        if file.is_relative_to(folder)
    ]


def _ours():
    names = [name for name, spec in registered_models().items() if spec.is_ours]
    return [*names, "recbole:BPR", "recbole:GRU4Rec"] if importlib.util.find_spec("recbole") else names


if __name__ == "__main__":
    if not history.has_history(ROOT):
        print("This is no git checkout, so there is no earlier commit to compare with.")
        sys.exit(0)
    found = list(faults(sys.argv[1:] or _ours()))
    print("\n".join(found) or "No scores have changed without a version.")
    sys.exit(1 if found else 0)
