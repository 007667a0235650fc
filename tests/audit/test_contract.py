"""Every registered model is enrolled here."""

import optuna
import pytest

from bench.audit.checks import audit
from bench.evaluate.scoring import score_matrix
from bench.protocol.registry import choose_protocol
from bench.protocol.tasks import TASKS
from bench.registry import find_model, registered_models
from bench.registry.info import describe
from support import fitted, model_of

every_model = pytest.mark.parametrize("name", registered_models())


@every_model
@pytest.mark.parametrize("protocol", ["strict", pytest.param("loo", marks=pytest.mark.full)])
def test_passes_the_audit(name, offline, protocol):
    findings = list(audit(model_of(name, **offline), protocol=choose_protocol(protocol)))
    assert [finding for finding in findings if not finding.passed] == []
    assert {finding.setting.partition(",")[0] for finding in findings} == {
        TASKS[each].fitted_for for each in model_of(name).tasks
    }
    assert "passes the leak guard" in {finding.check for finding in findings}


@every_model
def test_ours_declare_a_version_that_can_be_read_without_importing(name):
    spec = find_model(name)
    assert spec.version() == spec.load().version > 0 or not spec.is_ours


@every_model
def test_presets_search_space_and_listing(name):
    spec = find_model(name)
    summary, tasks = spec.skim()
    assert summary
    assert list(tasks) == describe(spec, "default", {}).tasks == describe(spec, "paper", {}).tasks
    kind, study = type(model_of(name).settings), optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    drawn = {kind(**kind.suggest(study.ask())).model_dump_json() for _ in range(20)}
    assert len(drawn) > 1 or not kind.model_fields


@every_model
def test_the_paper_preset_trains(name, offline, town, request):
    settings = describe(find_model(name), "paper", {"epochs": 1, "batch_size": 1024, **offline}).settings
    if settings.get("text_encoder"):
        settings["text_encoder"] = request.getfixturevalue("tiny_language_model")
    if "frequencies" in settings:
        settings |= {"width": 16}  # Its full width takes minutes, even here.
    problem = town[TASKS[model_of(name).tasks[0]].fitted_for]
    scores = score_matrix(fitted(name, problem, **settings).model, problem.test.queries[:3])
    assert scores.std(axis=1).all()
