"""What the leak guard adds to a job. Each model is one of ours, extended in a user's file so that it is guarded."""

import tempfile
from pathlib import Path

from bench import api
from bench.registry import find_model
from bench.registry.info import describe

from .measure import seconds

_MODELS = ("lstm", "hgl", "haunt")


def tables(wanted):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in filter(wanted, _MODELS):
            spec, file = find_model(name), Path(folder, f"my_{name}.py")
            parent = spec.load().__name__
            file.write_text(f"from {spec.module} import {parent}\n\n\nclass Mine({parent}):\n    pass\n")
            settings = describe(spec, "default", {}, "next").settings
            result = api.run(file, tasks="next", settings=settings, out=folder).iloc[0]
            if result["status"] != "ok":
                raise SystemExit(f"{name} failed: {result['reason']}")
            fit, guard = result["fit_seconds"], result["guard_seconds"]
            rows.append(
                {"Model": f"`{name}`", "Fit": seconds(fit), "Guard": seconds(guard), "Share": f"{guard / fit:.1%}"}
            )
    yield "The leak guard, on NYC", rows
