"""A decision, for programs. Rates and changes are fractions."""

from typing import Any

import msgspec

from ..gate.decision import Decision, Result
from ..runs.records import Header
from .advice import notes
from .verdict import verdict

SCHEMA = 1


def encoded(document: dict[str, Any]) -> bytes:
    return msgspec.json.format(msgspec.json.encode({"schema": SCHEMA, **document})) + b"\n"


def decision_document(decision: Decision) -> dict[str, Any]:
    return {
        "verdict": decision.verdict,
        "exit_code": decision.exit_code,
        "summary": verdict(decision),
        "partial": bool(decision.scope.only),
        "accepted": [result.name for result in decision.gated if result.accepted],
        "holdout": decision.scope.holdout,
        "holdout_spent": bool(decision.earlier_looks),
        "problems": decision.problems,
        "failed_tests": decision.failed_tests,
        "samples_run": decision.samples_run,
        "samples_planned": decision.samples_planned,
        "stopped_early": decision.samples_saved > 0,
        "seed": decision.candidate.seed,
        "baseline": _run(decision.baseline),
        "candidate": _run(decision.candidate),
        "changed_labels": [change._asdict() for change in decision.label_changes],
        "changed_grader": decision.grader_changes,
        "notes": [note.text for note in notes(decision, messages=False)],
        "categories": [_category(result) for result in decision.categories],
        "overall": _figures(decision.overall or decision.total) | {"gated": bool(decision.overall)},
        "total": _figures(decision.total),
        "new_categories": [{"name": name, "cases": n} for name, n in decision.new_categories],
        "moved": [move._asdict() for move in decision.moves],
    }


def _run(header: Header) -> dict[str, Any]:
    return {name: getattr(header, name) for name in ("run_id", "time", "commit", "labels")}


_FIGURES = (
    "accepted",
    "paired",
    "unpaired",
    "broken",
    "fixed",
    "missing",
    "new",
    "baseline_rate",
    "candidate_rate",
    "baseline_interval",
    "candidate_interval",
    "change",
    "interval",
    "p_value",
    "p_adjusted",
    "powered",
    "detectable_drop",
    "cases_needed",
    "clusters",
    "design_effect",
    "baseline_repeats",
    "repeats",
    "flip_rate",
    "noise_floor",
)


def _figures(result: Result) -> dict[str, Any]:
    return {
        "name": result.name,
        "severity": result.settings.severity,
        "rule": result.settings.rule,
        "status": result.status.value,
        "margin": float(result.settings.margin),
        **{name: getattr(result, name) for name in _FIGURES},
        "stop": result.stop and result.stop._asdict(),
        "equivalent": result.equivalent._asdict(),
    }


def _category(result: Result) -> dict[str, Any]:
    return _figures(result) | {
        "missing_by_cause": [
            {"kind": gap.kind, "cause": gap.cause, "samples": gap.samples} for gap in result.gaps
        ],
        "recorded": [number._asdict() | {"change": number.change} for number in result.numbers],
        "broken_cases": [case.key for case in result.broken_cases],
        "already_unstable": [case.key for case in result.broken_cases if case.was_unstable],
        "fixed_cases": [case.key for case in result.fixed_cases],
    }
