"""Helpers that many tests share."""

import json
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import torch

from bench.audit.town import planted_town
from bench.data.datasets import Dataset
from bench.data.log import build_log
from bench.evaluate.evaluation import evaluate
from bench.evaluate.harness import Harness
from bench.evaluate.scoring import score_matrix
from bench.kit import Context
from bench.protocol.registry import choose_protocol
from bench.protocol.split import make_splits
from bench.protocol.tasks import TASKS
from bench.registry import find_model
from bench.registry.info import build_model, build_retriever
from bench.run.pooling import with_evaluations
from bench.run.records import Result
from bench.run.test_sets import make_test_sets

ROOT = Path(__file__).parent.parent
HOUR, DAY = 3600, 86_400


def dataset_of(rows, name="hand"):
    """From (user, poi, time) tuples, or a frame with those columns and more."""
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows, columns=["user", "poi", "time"])
    return Dataset(name, "own data", build_log(frame.astype({"user": str, "poi": str})))


def split_of(dataset, protocol, task):
    (split,) = make_splits(dataset, protocol.applied_to(dataset, TASKS[task]), TASKS[task])
    return split


def graded(harness):
    """The result that a run would store for each task."""
    folds = [harness.problem]
    test_sets = make_test_sets(planted_town(), folds)
    return {
        task: with_evaluations(Result("model", "data", "strict", task, 0, "ok"), [evaluation], folds, test_sets[task])
        for task, evaluation in evaluate(harness.predict(), harness.problem).items()
    }


def checkins_of(rows):
    """The rows as training data, and each POI id's number. A POI whose id starts with `?` must occur once."""
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows, columns=["user", "poi", "time"])
    later = pd.DataFrame(
        {"user": "later", "poi": "later", "time": frame["time"].max() + 1 + np.arange(len(frame) // 4 + 1)}
    )
    dataset = dataset_of(pd.concat([frame, later], ignore_index=True))
    rare = frame["poi"].str.startswith("?").any()
    split = split_of(dataset, choose_protocol(min_poi_checkins=2 if rare else 1), "next")
    numbers = {dataset.log.poi_ids[place]: poi for place, poi in zip(split.place, split.log.poi, strict=True)}
    return split.log.head(len(frame)), numbers


def model_of(name, **settings):
    return build_model(find_model(str(name)), settings)


def fitted(name, problem, seed=0, **settings):
    model = model_of(name, **settings)
    harness = Harness(model, problem, retriever=build_retriever(model))
    harness.context = harness.fit(seed)
    return harness


def context_for(task="next", cache_dir=None, **fields):
    return Context(task, np.random.default_rng(0), fields.pop("validate", lambda: 0.0), cache_dir, **fields)


def assert_returns_to_its_best_epoch(name, problem, **settings):
    """Four epochs of which the second is best must score as two epochs do."""
    scores = []
    for metrics in ([1, 2, 0, 0], [1, 2]):
        torch.manual_seed(0)
        np.random.seed(0)  # noqa: NPY002
        model = model_of(name, epochs=len(metrics), **settings)

        def validate(model=model, metrics=metrics):
            score_matrix(model, problem.validation.queries)
            return metrics.pop(0)

        model.fit(problem.train, context_for(problem.task.name, validate=validate))
        scores.append(score_matrix(model, problem.test.queries))
    np.testing.assert_allclose(*scores, atol=1e-5)


def built(name, train, context=None, **settings):
    """An untrained model in evaluation mode, with every weight disturbed so that none hides a fault by being 0."""
    torch.manual_seed(0)
    model = model_of(name, **settings)
    model.network = model.build(train, context or context_for()).eval()
    with torch.no_grad():
        for weights in model.network.parameters():
            weights.add_(0.1 * torch.randn_like(weights))
    return model


def assert_same_function(fast, plain, parameters):
    """Equal values, and equal gradients of a random projection of them."""
    torch.testing.assert_close(fast, plain, rtol=1e-7, atol=1e-9)
    parameters, direction = list(parameters), torch.randn_like(plain)
    gradients = [
        torch.autograd.grad((value * direction).sum(), parameters, materialize_grads=True, retain_graph=True)
        for value in (fast, plain)
    ]
    assert any(gradient.abs().max() > 0 for gradient in gradients[1] if gradient.numel())
    torch.testing.assert_close(*gradients, rtol=1e-6, atol=1e-9)


def write_model(folder, name, score="np.tile(self.counts, (len(queries), 1))", fit="pass", body=""):
    path = Path(folder) / f"{name}.py"
    path.write_text(
        textwrap.dedent(f"""\
        import os, signal, time
        import numpy as np
        from bench.kit import Model


        class Mine(Model):
            tasks = ("next",)
            {body}

            def fit(self, train, context):
                self.counts = train.popularity
                {fit}

            def score(self, queries):
                log = queries.log
                return {score}
        """)
    )
    return path


def write_tunable(folder, name="tunable", fit="pass"):
    """Its best settings are x = 0.7, where it ranks as `frequency` does; `idle` changes nothing."""
    path = Path(folder) / f"{name}.py"
    path.write_text(
        textwrap.dedent(f"""\
        import os, signal, time
        from pathlib import Path
        import numpy as np
        from bench.kit import Model, Settings


        class Knobs(Settings):
            x: float = 0.1
            idle: float = 0.5

            @classmethod
            def suggest(cls, trial):
                return {{"x": trial.suggest_float("x", 0, 1), "idle": trial.suggest_float("idle", 0, 1)}}


        class Tunable(Model):
            settings: Knobs
            tasks = ("next", "topk")

            def fit(self, train, context):
                x = self.settings.x
                self.noise = context.rng.normal(0, 10, train.n_pois) * abs(x - 0.7)
                {fit}

            def score(self, queries):
                return queries.sum_by_poi(queries.history()) + self.noise
        """)
    )
    return path


def make_tiny_language_model(folder):
    """Save a random two-layer Llama that knows the town's words, and return its folder."""
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = [
        "?",
        "Yes",
        "No",
        "Answer",
        ":",
        "Cafe",
        "Park",
        "Gym",
        "Bar",
        "Museum",
        "Bakery",
        "Library",
        "area",
        "km",
        ".",
        ";",
        ",",
    ]
    vocabulary = {word: number for number, word in enumerate([*words, *map(str, range(30))])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="?").save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = transformers.LlamaConfig(vocab_size=len(vocabulary), initializer_range=0.15, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return str(folder)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return value


def start(*words):
    return subprocess.Popen(
        command(*words),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
        # A shell's background job ignores Ctrl-C, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    )


def assert_all_end(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert processes
    wait_until(lambda: all(map(ended, processes)), 30)


def command(*words):
    return [sys.executable, "-m", "bench", *map(str, words)]


def bench(*words, **options):
    return subprocess.run(command(*words), capture_output=True, encoding="utf-8", check=False, **options)


def bench_json(*words, **options):
    done = bench(*words, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
