"""Each command and its Python function, from start to end, on a small and a large input."""

import json
import tempfile
import time

from bench import api
from bench.data.datasets import load_dataset
from bench.protocol.tasks import TASKS

from .measure import gigabytes, seconds, time_command

_DATASETS = ("demo", "petaling-jaya")
_ON = "--dataset {data} --out {out}"
_CHECK = "check markov ease --dataset {data} --baseline {out}/kept"
# Each row's title, its command, and the same from Python.
_COMMANDS = {
    "`run --all`, all stored": (f"run --all {_ON}", lambda data, out, _: api.run(dataset=data, out=out)),
    "`leaderboard`": ("leaderboard --out {out}", lambda _, out, __: api.leaderboard(out=out)),
    "`compare`": ("compare haunt markov --out {out}", lambda _, out, __: api.compare("haunt", "markov", out=out)),
    "`report`": ("report --out {out}", lambda _, out, __: api.report(out=out)),
    "`data`": ("data {data}", lambda data, *_: api.data(data)),
    "`check markov ease --update`": (f"{_CHECK} --update", None),
    "`check markov ease`": (_CHECK, lambda data, out, _: api.check(dataset=data, baseline=f"{out}/kept")),
    "`sweep ease l2=10,100,1000`": (f"sweep ease l2=10,100,1000 {_ON}", None),
    "`fit lightgcn`": (f"fit lightgcn --to {{out}}/saved {_ON}", None),
    "`recommend`, for one user": (
        "recommend {out}/saved --user {user}",
        lambda _, out, user: api.load(f"{out}/saved").recommend(user),
    ),
}
_WITHOUT_DATA = ("list", "audit markov")


def tables(wanted):
    """`run --all` goes first, so that the other commands find its results."""
    commands, models = {}, {}
    for data in _DATASETS:
        user = load_dataset(data).log.user_ids[0]
        with tempfile.TemporaryDirectory() as out:
            taken, _, printed = time_command(*f"run --all --dataset {data} --out {out} --json".split())
            commands.setdefault("`run --all`, with nothing stored", {})[data] = seconds(taken)
            for result in json.loads(printed):
                if result["status"] == "ok" and result["task"] != "ctr" and wanted(result["model"]):
                    models.setdefault((result["model"], result["task"]), {}).update(_costs(data, result))
            for title, (words, function) in _COMMANDS.items():
                row = commands.setdefault(title, {})
                row[data] = seconds(time_command(*words.format(data=data, out=out, user=user).split()).seconds)
                if function:
                    start = time.perf_counter()
                    function(data, out, user)
                    row[f"{data}, from Python"] = seconds(time.perf_counter() - start)
    commands |= {f"`{words}`": {"demo": seconds(time_command(*words.split()).seconds)} for words in _WITHOUT_DATA}
    yield "Commands", [{"Command": name} | row for name, row in commands.items()]
    yield "Models", [{"Model": f"`{name}`", "Task": task} | row for (name, task), row in sorted(models.items())]


def _costs(data, result):
    costs = {"fit": seconds(result["fit_seconds"]), "scoring": seconds(result["score_seconds"])}
    costs |= {"metric": f"{result['metrics'][TASKS[result['task']].primary]:.3f}"}
    return {f"{data}: {name}": text for name, text in (costs | {"memory": gigabytes(result["peak_memory_mb"])}).items()}
