"""poimark from Python. The arguments are those of the commands, and results are DataFrames.

>>> from bench import api
>>> results = api.run(["frequency", "markov"], dataset="demo", tasks="next")
>>> results["model"].tolist()
['frequency', 'markov']

Bad input raises `InputError`. `run` explains the arguments that most functions share, and `data` those for reading.
"""

from bench.api.checks import audit, check, data, models
from bench.api.exchange import export, score
from bench.api.running import run, tune
from bench.api.serving import fit, load
from bench.api.stored import compare, latex, leaderboard, predictions, report, results
from bench.api.studies import ablate, sweep
from bench.errors import InputError
from bench.run.processes import JobError

__all__ = [
    "InputError",
    "JobError",
    "ablate",
    "audit",
    "check",
    "compare",
    "data",
    "export",
    "fit",
    "latex",
    "leaderboard",
    "load",
    "models",
    "predictions",
    "report",
    "results",
    "run",
    "score",
    "sweep",
    "tune",
]
