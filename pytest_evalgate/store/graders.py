"""What graded each category of a run, and whether that changed since the baseline."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Protocol

import msgspec

from ..runs.labels import changed_grader_labels
from ..runs.records import Header
from .provenance import GRADER_LABEL, grader_digests

Digests = dict[str, str]  # path: digest


class _Graded(Protocol):
    @property
    def grader_files(self) -> tuple[str, ...]: ...


class _Policy(_Graded, Protocol):
    """The part of a policy that says where its graders are."""

    @property
    def folder(self) -> Path: ...
    def settings(self, category: str) -> _Graded: ...


def with_graders(header: Header, policy: _Policy, categories: Iterable[str] = ()) -> Header:
    """The header with digests of the policy's grader files, and of each category's own."""
    digests = cache(lambda patterns: grader_digests(policy.folder, patterns))
    own = {name: policy.settings(name).grader_files for name in sorted(categories)}
    return msgspec.structs.replace(
        header,
        grader_files=digests(policy.grader_files),
        category_graders={name: digests(patterns) for name, patterns in own.items() if patterns},
    )


def changed_graders(
    baseline: Header, candidate: Header, places: Iterable[tuple[str, str]]
) -> dict[str, tuple[str, ...]]:
    """What changed, for each of the baseline's categories whose grades no longer compare.

    Each of `places` is a category in the baseline and the category that its cases have now.
    """
    labels = changed_grader_labels(baseline.labels, candidate.labels)
    if baseline.purpose == "imported":  # Only the tool's own labels say what graded its results.
        return {was: tuple(map(_label, labels)) for was, _ in places if labels}
    if baseline.labels.get(GRADER_LABEL) != candidate.labels.get(GRADER_LABEL):
        labels.insert(0, GRADER_LABEL)
    # Listing a shared file under just the categories that use it changes no grade.
    narrowed = {
        path
        for files in candidate.category_graders.values()
        for path, digest in files.items()
        if baseline.grader_files.get(path) == digest
    }
    changes: dict[str, dict[str, None]] = {}
    for was, now in sorted(set(places)):
        after = candidate.grader_files | candidate.category_graders.get(now, {})
        shared = {p: d for p, d in baseline.grader_files.items() if p in after or p not in narrowed}
        found = _changed_files(shared | baseline.category_graders.get(was, {}), after)
        for change in (*map(_label, labels), *found):
            changes.setdefault(was, {})[change] = None
    return {category: tuple(found) for category, found in changes.items()}


def _label(name: str) -> str:
    return f"the label `{name}`"


def _changed_files(before: Digests, after: Digests) -> list[str]:
    """A file that only moved is unchanged."""
    removed, added = before.keys() - after.keys(), after.keys() - before.keys()
    moved = {before[path] for path in removed} & {after[path] for path in added}
    return sorted(
        [path for path in before.keys() & after.keys() if before[path] != after[path]]
        + [path for path in removed if before[path] not in moved]
        + [path for path in added if after[path] not in moved]
    )
