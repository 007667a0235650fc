"""Each command and its Python function, from start to end, on a small and a large input."""

import json
import subprocess
import sys
import tempfile
import time

from bench import api

from .measure import gigabytes, seconds

_DATASETS = {"demo": "u7", "nyc": "470"}
"""With one user of each."""
_COMMANDS = {
    "data {data}": lambda data, out, user: api.data(data),
    "run --all --dataset {data} --out {out}": lambda data, out, user: api.run(dataset=data, out=out),
    "leaderboard --out {out}": lambda data, out, user: api.leaderboard(out=out),
    "compare haunt markov --out {out}": lambda data, out, user: api.compare("haunt", "markov", out=out),
    "report --out {out}": lambda data, out, user: api.report(out=out),
    "check markov ease --dataset {data} --baseline {out}/kept --update": None,
    "check markov ease --dataset {data} --baseline {out}/kept": None,
    "sweep ease l2=10,100,1000 --dataset {data} --out {out}": None,
    "fit lightgcn --dataset {data} --to {out}/saved --out {out}": None,
    "recommend {out}/saved --user {user}": lambda data, out, user: api.load(f"{out}/saved").recommend(user),
    "list": lambda data, out, user: api.models(),
    "audit markov": None,
}


def tables(wanted):
    """`run --all` goes first, so that the other commands find its results."""
    commands, models = {}, {}
    for data, user in _DATASETS.items():
        with tempfile.TemporaryDirectory() as out:
            taken, printed = _timed(f"run --all --dataset {data} --out {out} --json")
            commands.setdefault("`run --all`, with nothing stored", {})[data] = seconds(taken)
            for result in json.loads(printed):
                if result["status"] == "ok" and result["task"] != "ctr" and wanted(result["model"]):
                    models.setdefault((result["model"], result["task"]), {}).update(_costs(data, result))
            for words, function in _COMMANDS.items():
                row = commands.setdefault(
                    f"`{words.partition(' {')[0].partition(' --out')[0]}{' --update' * ('--update' in words)}`".replace(
                        " --dataset", ""
                    ),
                    {},
                )
                row[data] = seconds(_timed(words.format(data=data, out=out, user=user))[0])
                if function:
                    start = time.perf_counter()
                    function(data, out, user)
                    row[f"{data}, from Python"] = seconds(time.perf_counter() - start)
    yield "Commands", [{"Command": name} | row for name, row in commands.items()]
    yield "Models", [{"Model": f"`{name}`", "Task": task} | row for (name, task), row in sorted(models.items())]


def tuning(wanted):
    rows = []
    for name in filter(wanted, ["lightgcn", "s2dcrec"]):
        with tempfile.TemporaryDirectory() as out:
            taken, printed = _timed(f"tune {name} --trials 100 --out {out} --json")
        (study,) = json.loads(printed)
        found = {key: study[key] for key in ("completed", "default_value", "best_value")}
        rows.append(
            {
                "Command": f"`tune {name} --trials 100`",
                "Time": seconds(taken),
                "Trials not pruned": found["completed"],
                "Validation Recall@20": "{default_value:.4f} → {best_value:.4f}".format(**found),
            }
        )
    yield "Tuning on strict NYC", rows


def _timed(words):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "bench", *words.split()], stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start, done.stdout


def _costs(data, result):
    costs = {"fit": seconds(result["fit_seconds"]), "scoring": seconds(result["score_seconds"])}
    return {f"{data}: {name}": text for name, text in (costs | {"memory": gigabytes(result["peak_memory_mb"])}).items()}
