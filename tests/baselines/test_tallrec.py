import numpy as np
import pytest
import torch

from bench.evaluate.scoring import score_matrix
from support import bench_json, fitted, graded


def test_lora_learns_to_answer_and_leaves_the_backbone_alone(town, tiny_language_model):
    settings = {
        "examples": 400,
        "window": 2,
        "learning_rate": 0.01,
        "batch_size": 32,
        "epochs": 20,
        "validate_every": 20,
        "shortlist": 2,
        "schedule": "linear",
    }
    harness = fitted("tallrec", town["topk"], backbone=tiny_language_model, **settings)
    assert graded(harness)["ctr"].metrics["auc"] > 0.75
    trained = [name for name, weights in harness.model.network.named_parameters() if weights.requires_grad]
    assert all("lora" in name and ("q_proj" in name or "v_proj" in name) for name in trained)
    assert harness.model.count_parameters() == 2 * 2 * 2 * 8 * 32


@pytest.fixture
def brief(town, tiny_language_model):
    return fitted("tallrec", town["topk"], backbone=tiny_language_model, examples=8, shortlist=5)


def test_the_cached_history_gives_the_scores_of_whole_prompts(town, brief):
    model, query, pois = brief.model, town["topk"].test.queries[:1], np.arange(30)
    history, questions = model._prompts.write(query, pois)
    with torch.no_grad():
        logits = [model.network(torch.tensor([model._tokens(history + text)])).logits[0, -1] for text in questions]
        expected = [each[model._answers[1]] - each[model._answers[0]] for each in logits]
        np.testing.assert_allclose(model.score_pairs(query, np.zeros(30, int), pois), expected, atol=1e-4)


def test_it_reorders_the_retrievers_top_new_places_alone(town, brief):
    queries = town["topk"].test.queries[:10]
    retrieved = np.where(queries.sum_by_poi(queries.history()), -np.inf, score_matrix(brief.retriever, queries))
    before, after = (np.argsort(-each, kind="stable") for each in (retrieved, score_matrix(brief.model, queries)))
    assert (before[:, 5:] == after[:, 5:]).all()
    assert (before[:, :5] != after[:, :5]).any()


@pytest.mark.full
def test_the_default_backbone_runs(town_csv):
    changes = ["--set=examples=8", "--set=epochs=1", "--set=shortlist=2", "--set=window=2"]
    topk, ctr = bench_json("run", "tallrec", "--dataset", town_csv, *changes)
    assert topk["note"] == "SmolLM2-135M-Instruct; reranks the top 2 of ease"
    assert ctr["parameters"] == 460_800
    assert ctr["metrics"]["auc"] != 0.5
