"""Making a leaderboard's row from predictions that were made outside poimark."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from bench.data.hashing import digest
from bench.data.source import TableLike
from bench.errors import InputError
from bench.evaluate.evaluation import evaluate
from bench.exchange.question import Question
from bench.exchange.reading import OutsidePredictions, read_predictions
from bench.registry import registered_models
from bench.run.exhibits import dataset_statistics_of
from bench.run.machine import current_commit, poimark_version
from bench.run.pooling import with_evaluations
from bench.run.records import Result, TestSet, protocol_fields
from bench.run.store import Store, now
from bench.run.test_sets import make_test_sets

_MAX_NAME = 100


def check_name(name: str) -> None:
    if not name.strip() or len(name) > _MAX_NAME:
        raise InputError(f"--name must have from 1 to {_MAX_NAME} characters.")
    if name.strip().lower() in registered_models():
        raise InputError(f"'{name}' is one of poimark's models, whose row this would replace. Give another --name.")


def score_tables(
    tables: Sequence[TableLike], name: str, question: Question, store: Store
) -> tuple[TestSet, list[Result]]:
    """Store a row under this name, in place of any earlier one. Each table counts as one seed."""
    if not tables:
        raise InputError("Give at least one table of predictions.")
    test_set = make_test_sets(question.dataset, question.folds)[question.task.name]
    name = name.strip()
    if any(not each.external for each in store.results(test_set, name)):
        raise InputError(
            f"This leaderboard has a model called '{name}', whose row this would replace. Give another --name."
        )
    results = [_result(read_predictions(table, question), name, question, test_set) for table in tables]
    key = digest(test_set.problem, *(array for each in results for array in (each.ranks, each.pair_scores)))
    results = [replace(result, seed=seed, key=key, job_key=key) for seed, result in enumerate(results)]
    for result in results:
        store.save(test_set, result)
    if not store.dataset_statistics(test_set):
        store.save_dataset_statistics(test_set, dataset_statistics_of(question.folds[-1]))
    return test_set, results


def _result(found: OutsidePredictions, name: str, question: Question, test_set: TestSet) -> Result:
    for reason, count in found.passed_over.items():
        if count:
            logging.getLogger("poimark").warning(
                "%s of the listed places %s, and take up no rank.", f"{count:,}", reason
            )
    result = Result(
        model=name,
        dataset=question.dataset.name,
        task=question.task.name,
        seed=0,
        status="ok",
        external=True,
        note=_note(found, question),
        problem=test_set.problem,
        versions={"poimark": poimark_version()},
        commit=current_commit(),
        recorded=now(),
        **protocol_fields(question.folds),
    )
    evaluations = [evaluate(*each)[question.task.name] for each in zip(found.folds, question.folds, strict=True)]
    return with_evaluations(result, evaluations, question.folds, test_set)


def _note(found: OutsidePredictions, question: Question) -> str:
    notes = []
    if found.longest_list:
        notes.append(f"its lists have up to {found.longest_list:,} places, and a target that is not listed is a miss")
    if found.unanswered and question.task.scores_pairs:
        notes.append(f"{found.unanswered:,} of the pairs have no score, and count as the lowest")
    elif found.unanswered:
        notes.append(f"{found.unanswered:,} of the queries have no answer")
    return "; ".join(notes)
