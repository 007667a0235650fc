"""A model's audit, in a process of its own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import cloudpickle

from bench.audit.finding import Finding
from bench.data.datasets import Dataset, load_dataset
from bench.data.source import Source
from bench.errors import InputError, unknown_name
from bench.protocol.numbering import whole_log
from bench.protocol.protocol import Protocol
from bench.registry import ModelLike, ModelSpec, find_model
from bench.registry.info import build_model, check_preset, describe
from bench.registry.watching import watch
from bench.run.processes import JobError, Progress, call_isolated, report_progress
lazy from bench.audit.checks import audit


def audit_model(
    model: ModelLike,
    preset: str,
    changes: Mapping[str, Any],
    source: Source,
    protocol: Protocol,
    progress: Progress | None = None,
) -> list[Finding]:
    """Audit on the source's data if it names any, and otherwise on the planted town."""
    check_preset(preset)
    spec = find_model(model)
    dataset = None if source.dataset is None else load_dataset(source)
    if dataset:
        dataset = replace(dataset, spec=dataset.spec and replace(dataset.spec, read=None))  # A user's cannot be sent.
    # The functions of a user's protocol cannot be imported there, so they go by value.
    arguments = (spec, preset, dict(changes), dataset, cloudpickle.dumps(protocol))
    try:
        return call_isolated(_audit, *arguments, progress=progress)
    except JobError as error:
        raise InputError(f"{spec.name} could not be audited: {error}\n{error.trace}".strip()) from error


def _audit(
    spec: ModelSpec, preset: str, changes: dict[str, Any], dataset: Dataset | None, packed: bytes
) -> list[Finding]:
    protocol = cloudpickle.loads(packed)
    file_watch = watch(spec)
    settings = describe(spec, preset, changes).settings
    if unknown := sorted(changes.keys() - settings.keys()):
        raise unknown_name(f"{spec.name} setting", unknown[0], settings)
    model = build_model(spec, settings)
    if dataset and (reason := model.cannot_run(whole_log(dataset, protocol)[0])):
        raise InputError(f"{spec.name} cannot be audited on '{dataset.name}': {reason}")
    findings = []
    for finding in audit(model, dataset, file_watch.modules, protocol):
        findings.append(finding)
        report_progress(0, f"{len(findings)} checks done")
    return findings
