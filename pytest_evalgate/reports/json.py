"""A decision, for programs. Rates and changes are fractions."""

from typing import Any

import msgspec

from ..files.secrets import masked
from ..gate.decision import Decision, Result
from ..runs.records import Header
from .advice import notes
from .privacy import without_text
from .verdict import verdict

SCHEMA = 1


def encoded(document: dict[str, Any]) -> bytes:
    return msgspec.json.format(msgspec.json.encode({"schema": SCHEMA, **document})) + b"\n"


def decision_document(decision: Decision) -> dict[str, Any]:
    decision = without_text(decision)
    return {
        "verdict": decision.verdict,
        "exit_code": decision.exit_code,
        "summary": verdict(decision),
        "partial": bool(decision.scope.only),
        "accepted": [result.name for result in decision.gated if result.accepted],
        "holdout": decision.scope.holdout,
        "holdout_spent": bool(decision.earlier_looks),
        "problems": list(map(masked, decision.problems)),
        "failed_tests": decision.failed_tests,
        "samples_run": decision.samples_run,
        "samples_planned": decision.samples_planned,
        "stopped_early": decision.samples_saved > 0,
        "seed": decision.candidate.seed,
        "baseline": _run(decision.baseline),
        "candidate": _run(decision.candidate),
        "changed_labels": [
            {"name": name, "baseline": was and masked(was), "candidate": now and masked(now)}
            for name, was, now in decision.label_changes
        ],
        "changed_grader": decision.grader_changes,
        "notes": [note.text for note in notes(decision, sizes_in_full=True)],
        "categories": [_category(result) for result in decision.categories],
        "overall": _figures(decision.overall or decision.total) | {"gated": bool(decision.overall)},
        "total": _figures(decision.total),
        "new_categories": [{"name": name, "cases": n} for name, n in decision.new_categories],
        "moved": [move._asdict() for move in decision.moves],
    }


def _run(header: Header) -> dict[str, Any]:
    labels = {name: masked(value) for name, value in header.labels.items()}
    return {"run_id": header.run_id, "time": header.time, "commit": header.commit, "labels": labels}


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
