"""What is said of samples that are missing, by cause."""

from collections import Counter
from collections.abc import Iterator

from ..errors import listed
from ..gate.decision import Decision, Gap
from . import commands
from .figures import counted, excerpt, shortened

_MOST_CAUSES = 8


def gap_notes(decision: Decision) -> Iterator[str]:
    samples: Counter[tuple[str, str]] = Counter()
    places: dict[tuple[str, str], tuple[Gap, list[str]]] = {}
    for result in decision.categories:
        for gap in result.gaps:
            samples[gap.kind, gap.cause] += gap.samples
            places.setdefault((gap.kind, gap.cause), (gap, []))[1].append(result.name)
    for cause, count in samples.most_common(_MOST_CAUSES):
        gap, names = places[cause]
        where = f"{counted(count, 'sample')} missing in {listed(names, 4)}"
        example = f", such as {shortened(gap.example_key, 100)}" if gap.example_key else ""
        yield f"{where}{example}: {_advice(decision, gap)}"
    if len(samples) > _MOST_CAUSES:
        rest = counted(len(samples) - _MOST_CAUSES, "rarer cause")
        yield f"The JSON report lists {rest} of missing samples."


def _advice(decision: Decision, gap: Gap) -> str:
    if gap.kind == "absent" and decision.problems:
        return "not run."
    if gap.kind == "absent":
        return (
            f"not run. To gate a part, use {commands.option(decision, 'only')}; to retire cases, "
            f"run `{commands.store(decision, 'prune')}`."
        )
    if gap.kind == "edited":
        return (
            f"edited since the baseline. Store them with `{commands.store(decision, 'new-only')}`."
        )
    text = (gap.example.message if gap.example else "") or gap.cause
    said = f" ({excerpt(text, 160)})" if text else ""
    if gap.kind == "skip":
        return f"skipped{said}. Let them run, or retire them."
    kind = "an error or no grade" if commands.compares_files(decision) else "an error"
    return f"{kind}{said}. {commands.fill_gaps(decision)}"
