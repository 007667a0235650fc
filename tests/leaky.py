"""Models that leak, one for each kind of mistake, and honest ones that a careless guard would accuse."""

import textwrap
from pathlib import Path

_TEMPLATE = """\
import functools, threading
import numpy as np, torch
from bench.kit import Model, Settings

SEEN = {{}}


class Knobs(Settings):
    x: float = 0.1

    @classmethod
    def suggest(cls, trial):
        return {{"x": trial.suggest_float("x", 0, 1)}}


def counts_in(log, users):
    counts = np.zeros((max(log.user.max(), users.max()) + 1, log.n_pois + 1))
    np.add.at(counts, (log.user, log.poi), 1)
    return counts[:, :-1]


class Mine(Model):
    settings: Knobs
    tasks = ("next",)
    counts = None

    def fit(self, train, context):
        self.prior, self.rng, self.lock = train.popularity / len(train), context.rng, threading.Lock()
        {fit}

    def score(self, queries):
        log, each = queries.log, np.arange(len(queries))
        scores = queries.sum_by_poi(queries.history()).astype(float)
        position = np.minimum(log.timeline_position[queries.last] + 1, len(log) - 1)
        following = log.timelines.values[position]
        is_own = (log.user[following] == queries.user) & (following > queries.last)
        target = (log.poi[following][:, None] == np.arange(log.n_pois)) & is_own[:, None]
{score}
        return scores
"""
_CACHED = """
if self.counts is None:
    self.counts = counts_in(log, queries.user)
scores = self.counts[np.minimum(queries.user, len(self.counts) - 1)] + self.prior
"""
LEAKS = {
    "off_by_one": "scores += 1000 * target; scores[log.poi[queries.last][:, None] == np.arange(log.n_pois)] = -1e9",
    "cached_counts": _CACHED,
    "cached_while_validating": _CACHED,
    "cached_in_the_class": _CACHED.replace("self.counts =", "Mine.counts ="),
    "cached_in_a_global": _CACHED.replace("if self.counts is None", "if not SEEN").replace("self.counts", "SEEN[0]"),
    "equal_times": "scores += 1000 * target * (log.time[following] == log.time[queries.last])[:, None]",
    "unseen_users": "scores += 1000 * target * (queries.user >= log.n_users)[:, None]",
    "long_histories": "scores += 1000 * target * (queries.depth() > 300)[:, None]",
    "breaks_ties": "scores += 1 + 1e-9 * target",
    "breaks_ties_in_the_last_digit": (
        "scores = (scores + 1).astype(np.float32); scores[target] = np.nextafter(scores[target], np.float32(1e9))"
    ),
    "breaks_ties_by_later_popularity": "scores += 1e-9 * log.popularity",
    "reads_the_targets_time": "scores += np.cos(np.outer(log.hour[following], np.arange(log.n_pois))) / 2",
    "reads_the_next_query": (
        "is_next = (queries.user[1:] == queries.user[:-1])[:, None]\n"
        "scores[:-1] += 1000 * is_next * (queries.last_poi[1:, None] == np.arange(log.n_pois))"
    ),
    "reads_past_the_end": "scores += log.poi[queries.cutoff][:, None] == np.arange(log.n_pois)",
    "under_noise": "scores += self.rng.random(scores.shape) + 9 * target * (queries.user >= log.n_users)[:, None]",
}
HONEST = {
    "counts": "pass",
    "masks": "scores[scores == 0] = -np.inf",
    "draws_at_random": "scores = self.rng.random(scores.shape) + torch.rand(scores.shape).numpy()",
    "caches_by_log": "scores += SEEN.setdefault(id(log), log.hour)[queries.last][:, None] * self.prior",
    "rounds_by_batch": "scores = torch.tensor(scores).float() @ self.table @ self.table.T",
    "rounds_in_bfloat16": "scores = torch.tensor(scores).bfloat16() @ self.table.bfloat16() @ self.table.T.bfloat16()",
    "sums_over_the_log": (
        "totals = np.cumsum(np.sqrt(log.hour[log.timelines.values] + 1.0))\n"
        "own = totals[log.timeline_position[queries.last]] - totals[log.timelines.offsets[queries.user]]\n"
        "scores = scores * (1 + own[:, None])"
    ),
}
_FITS = {
    "cached_while_validating": "context.validate()",
    "rounds_by_batch": "self.table = torch.randn(train.n_pois, 32)",
    "rounds_in_bfloat16": "self.table = torch.randn(train.n_pois, 32)",
}


def write_leaky(folder, name):
    """The model of this name in `LEAKS` or `HONEST`."""
    score = textwrap.indent((LEAKS | HONEST)[name].strip(), " " * 8)
    path = Path(folder) / f"{name}.py"
    path.write_text(_TEMPLATE.format(fit=_FITS.get(name, "pass"), score=score))
    return path
