"""The settings of a gate."""

from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from ..errors import InputError, quoted, suggestion

POLICY_NAME = "gate.yaml"
BASELINE_NAME = "evalgate-baseline.jsonl"

Severity = Literal["critical", "high", "medium", "low"]
Rule = Literal["regression", "non_inferiority", "must_pass"]
Underpowered = Literal["widen", "warn", "block"]
Correction = Literal["tiered", "bonferroni"]
IntervalMethod = Literal["score", "bootstrap"]


@dataclass(frozen=True)
class Settings:
    """How one category is run and judged."""

    severity: Severity = "high"
    margin: Fraction = Fraction(2, 100)
    rule: Rule = "regression"
    underpowered: Underpowered = "widen"
    repeats: int = 1
    baseline_repeats: int | None = None
    errors: Literal["missing", "fail"] | tuple[str, ...] = "missing"

    @property
    def blocking(self) -> bool:
        return self.severity in ("critical", "high")

    @property
    def wrong_answer_types(self) -> tuple[str, ...]:
        return self.errors if isinstance(self.errors, tuple) else ()

    def counts_as_wrong(self, error_types: tuple[str, ...]) -> bool:
        return self.errors == "fail" or not set(error_types).isdisjoint(self.wrong_answer_types)


@dataclass(frozen=True)
class Override:
    """One entry under `categories`: a name or a pattern, and the settings that it changes."""

    pattern: str
    changes: dict[str, Any]
    line: int | None = None


def matches(pattern: str, category: str) -> bool:
    return pattern == category or fnmatchcase(category, pattern)


@dataclass(frozen=True)
class Policy:
    folder: Path = Path()  # what the paths below are relative to
    file: Path | None = None
    baseline: str = BASELINE_NAME
    paths: tuple[str, ...] = ()
    grader_files: tuple[str, ...] = ()
    correction: Correction = "tiered"
    alpha: float = 0.05
    fdr: float = 0.10
    power: float = 0.80
    confidence: float = 0.95
    interval: IntervalMethod = "score"
    defaults: Settings = field(default_factory=Settings)
    categories: tuple[Override, ...] = ()
    overall: Settings | None = None

    @property
    def baseline_path(self) -> Path:
        return self.folder / self.baseline

    def settings(self, category: str) -> Settings:
        """Key by key, an exact name beats a pattern, and a longer pattern a shorter one."""
        fitting = [entry for entry in self.categories if matches(entry.pattern, category)]
        fitting.sort(key=lambda e: (e.pattern == category, len(e.pattern.replace("*", ""))))
        settings = self.defaults
        for entry in fitting:
            settings = replace(settings, **entry.changes)
        return settings

    def check_categories(self, known: set[str]) -> None:
        """A typo must not quietly leave a category at the default severity."""
        for entry in self.categories:
            if entry.pattern not in known and not any(matches(entry.pattern, c) for c in known):
                message = f"{quoted(entry.pattern)} matches no category in the baseline or the run."
                hint = suggestion(entry.pattern, sorted(known))
                raise InputError.at(self.file or POLICY_NAME, entry.line, f"{message} {hint}")
