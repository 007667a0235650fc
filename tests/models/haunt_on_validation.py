"""Haunt at its defaults against the best tuned baseline, on validation data, with a paired test over users.

    python tests/models/haunt_on_validation.py RESULTS DATASET...

RESULTS holds the studies of `tune`. There is a row for each dataset, protocol and task that has any.
"""

import sys
from collections import defaultdict

import numpy as np

from bench.data.datasets import load_dataset
from bench.evaluate.harness import Harness
from bench.evaluate.scoring import rank_targets
from bench.evaluate.significance import differences
from bench.evaluate.tallies import tally_answers
from bench.protocol.cases import make_problem
from bench.protocol.options import Protocol
from bench.registry import find_model
from bench.registry.description import build_model
from bench.run.store import Store


def tally(name, settings, problem, metric):
    model, cases = build_model(find_model(name), settings), problem.selection
    Harness(model, problem).fit(seed=0)
    users, user = np.unique(cases.queries.user[cases.query], return_inverse=True)
    return tally_answers(problem.task, rank_targets(model, cases), user, len(users), None)[metric]


def main(results, *names):
    for dataset in map(load_dataset, names):
        boards = defaultdict(list)
        for each in Store(results).tunings():
            if each.data_digest == dataset.log.digest and each.model != "haunt":
                boards[Protocol(each.protocol, each.min_poi_checkins, each.target_time), each.task].append(each)
        for (protocol, task), tunings in boards.items():
            best, problem = max(tunings, key=lambda each: each.best_value), make_problem(dataset, protocol, task)
            ours = tally("haunt", {}, problem, best.metric)
            theirs = tally(best.model, best.best_settings, problem, best.metric)
            (gap,) = differences([(ours, theirs)])
            rival = f"`{best.model}`, {len(best.history)} trials | {theirs.value:.3f}"
            lead = f"{gap.value / theirs.value:+.0%} | {gap.p:.4f}"
            print(f"| {dataset.name} | `{task}` | {ours.value:.3f} | {rival} | {lead} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
