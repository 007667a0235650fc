"""A model's audit, in a process of its own."""

from collections.abc import Mapping
from typing import Any

from bench.audit.finding import Finding
from bench.errors import InputError, unknown_name
from bench.registry import Entry, find_model
from bench.registry.description import build_model, check_preset, describe
from bench.run.processes import JobError, Progress, call_isolated, report_progress


def audit_model(name: str, preset: str, changes: Mapping[str, Any], progress: Progress | None = None) -> list[Finding]:
    check_preset(preset)
    entry = find_model(name)
    try:
        return call_isolated(_audit, entry, preset, dict(changes), progress=progress)
    except JobError as error:
        raise InputError(f"{entry.name} could not be audited: {error}") from error


def _audit(entry: Entry, preset: str, changes: dict[str, Any]) -> list[Finding]:
    from bench.audit.checks import audit

    settings = describe(entry, preset, changes).settings
    for key in changes.keys() - settings.keys():
        raise unknown_name(f"{entry.name} setting", key, settings)
    findings = []
    for finding in audit(build_model(entry, settings)):
        findings.append(finding)
        report_progress(0, f"{len(findings)} checks done")
    return findings
