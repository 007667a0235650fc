import json

import numpy as np
import pytest
import torch

from bench.kit import ModelError
from support import context_for, fitted


def test_figures_belong_to_the_epoch_that_began_last():
    context = context_for()
    with context.epoch():
        context.log(loss=9)
        context.log(loss=3)
    context.log({"loss/bpr": 2}, rate=0.5)
    with context.epoch():
        pass
    with context.epoch():
        context.log(loss=1)
    assert context.history == [{"epoch": 1, "loss": 3, "loss/bpr": 2, "rate": 0.5}, {"epoch": 3, "loss": 1}]


def test_without_epochs_a_repeated_name_begins_the_next_one():
    context = context_for()
    context.log(loss=3)
    context.log(validation=0.1)
    context.log(loss=2, rate=0.5)
    assert context.history == [{"epoch": 1, "loss": 3, "validation": 0.1}, {"epoch": 2, "loss": 2, "rate": 0.5}]


def test_the_history_is_valid_json_whatever_numbers_were_logged():
    context = context_for()
    context.log(tensor=torch.tensor(0.5), array=np.float32(2), nan=float("nan"), infinite=-np.inf)
    stored = json.loads(json.dumps(context.history, allow_nan=False))
    assert stored == [{"epoch": 1, "tensor": 0.5, "array": 2, "nan": None, "infinite": None}]


def test_each_logger_hears_the_name_value_and_epoch():
    context, first, second = context_for(), [], []
    context.loggers += [lambda *figure: first.append(figure), lambda *figure: second.append(figure)]
    for loss in (3, np.inf):
        with context.epoch():
            context.log(loss=loss)
    assert first == second == [("loss", 3, 1), ("loss", np.inf, 2)]


def test_the_name_epoch_is_refused():
    with pytest.raises(ModelError, match="another name"):
        context_for().log(epoch=1)


def test_the_kits_loop_logs_each_loss_and_each_validation(town):
    history = fitted("fpmc", town["next"], epochs=3, validate_every=2).context.history
    assert [record["epoch"] for record in history] == [1, 2, 3]
    assert ["validation" in record for record in history] == [False, True, True]
    assert history[0]["loss"] > history[2]["loss"] > 0
