"""The noise of one system, in words, cells and JSON."""

from collections.abc import Iterator
from typing import Any

from ..analysis.noise import CategoryNoise, Noise
from ..errors import listed
from .advice import Note
from .figures import counted, percent, points, shortened
from .layout import Column, Line, paragraph
from .study import Cells, cells_of, study_lines

MOST_CATEGORIES_WITH_CASES = 6
MOST_CASES_LISTED = 5


def headline(noise: Noise) -> Note:
    total = noise.total
    if not total.unstable:
        text = f"No noise: each of {counted(total.cases, 'case')} gave the same result every time."
        return Note(text, "warning" if noise.cached_repeats else "good")
    if total.gap and total.gap > 2 * total.noise_floor:
        return Note(
            f"These don't look like {_what_ran(noise)} of one system: they differ by "
            f"{points(total.gap)} points, and noise explains {points(total.noise_floor)}. "
            "The figures below hold only for reruns with nothing changed.",
            "warning",
        )
    gap = f" The {_what_ran(noise)} differ by up to {points(total.gap)} points in total."
    return Note(
        f"With nothing changed, {percent(total.flip_rate)} of cases flip between two answers; "
        f"{len(total.unstable):,} of {total.cases:,} are unstable.{gap if total.gap else ''}"
    )


def _what_ran(noise: Noise) -> str:
    return f"{noise.runs} runs" if noise.runs > 1 else "repeats"


def noisiest_first(noise: Noise) -> list[CategoryNoise]:
    return sorted(noise.categories, key=lambda category: (-category.flip_rate, category.name))


def listed_rows(noise: Noise) -> list[CategoryNoise]:
    return [*noisiest_first(noise), *([noise.total] if len(noise.categories) > 1 else [])]


def better_buy(category: CategoryNoise) -> str:
    return "repeats" if category.doubling.repeats_will_do else "cases"


def noise_table(noise: Noise) -> Cells:
    rows = listed_rows(noise)
    return cells_of(
        {
            Column("category", numeric=False): [row.name for row in rows],
            Column("cases", spare=2): [f"{row.cases:,}" for row in rows],
            Column("passed", spare=6): [percent(row.rate) for row in rows],
            Column("gap", spare=1): [points(row.gap) for row in rows],
            Column("noise", spare=4): [f"+/-{points(row.noise_floor)}" for row in rows],
            Column("flips"): [percent(row.flip_rate) for row in rows],
            Column("unstable", spare=3): [f"{len(row.unstable):,}" for row in rows],
            Column("between", spare=5): [f"{row.between:.3f}" for row in rows],
            Column("within", spare=5): [f"{row.within:.3f}" for row in rows],
            Column("add", numeric=False): ["" if r is noise.total else better_buy(r) for r in rows],
        }
    )


def doubling_table(noise: Noise) -> Cells:
    rows = listed_rows(noise)
    titles = ("sees a drop of", "with twice the cases", "with twice the repeats")
    return cells_of(
        {Column("category", numeric=False): [row.name for row in rows]}
        | {
            Column(title): [points(row.doubling[index]) for row in rows]
            for index, title in enumerate(titles)
        }
    )


def notes(noise: Noise) -> list[Note]:
    return [*(Note(text, "warning") for text in _warnings(noise)), *map(Note, _advice(noise))]


def _warnings(noise: Noise) -> Iterator[str]:
    if noise.differing_labels:
        yield (
            f"The runs' labels differ in {listed(noise.differing_labels)}. If the system changed, "
            "this overstates the noise: use `evalgate compare` on such runs."
        )
    if noise.cached_repeats:
        yield (
            f"Every repeat gave the same output in {listed(noise.cached_repeats, 4)}. Unless the "
            "system is deterministic, they are cached: put evalgate.sample in the cache key."
        )
    if noise.unrepeated:
        yield (
            f"Left out, with only one answer: {counted(noise.unrepeated, 'case')}. "
            "Repeat them to measure them."
        )
    if noise.unmatched:
        yield f"Left out, as added or edited between the runs: {counted(noise.unmatched, 'case')}."


def _advice(noise: Noise) -> Iterator[str]:
    if not noise.total.unstable:
        yield "Repeats would buy nothing here; only more cases help. `evalgate plan` says how many."
        return
    yield _what_to_add(noise)
    yield (
        f"The gap is the widest seen between the {_what_ran(noise)}, and two of them stay within "
        f"the noise {noise.policy.confidence * 100:g}% of the time; both are in points. "
        "Between is the variance from case to case, and within is that from answer to answer."
    )


def _what_to_add(noise: Noise) -> str:
    seeing = [category for category in noise.categories if category.doubling.today is not None]
    if not seeing:
        return "Add cases: no category has enough to see any drop. `evalgate plan` says how many."
    typical = sorted(seeing, key=lambda category: category.doubling.today or 0)[len(seeing) // 2]
    today, more_cases, more_repeats = map(points, typical.doubling)
    verdict = (
        "Repeats buy nearly as much as new cases"
        if typical.doubling.repeats_will_do
        else "New cases buy more than repeats"
    )
    return (
        f"{verdict} in {typical.name}{', a typical category' if len(seeing) > 1 else ''}. It sees "
        f"drops of {today} points; twice the cases would see {more_cases}, and twice the repeats "
        f"{more_repeats}. `evalgate plan` says what each margin needs."
    )


def noise_lines(noise: Noise, width: int | None = None, *, verbose: bool = False) -> list[Line]:
    """`verbose` lists every unstable case."""
    shaky = [category for category in noisiest_first(noise) if category.unstable]
    shown = shaky if verbose else shaky[:MOST_CATEGORIES_WITH_CASES]
    lists = [_unstable_lines(category, verbose) for category in shown]
    if rest := sum(len(category.unstable) for category in shaky[len(shown) :]):
        lists.append(paragraph(f"Unstable in other categories: {rest:,}; -v lists all.", width))
    return study_lines(headline(noise), [noise_table(noise)], notes(noise), width, lists)


def _unstable_lines(category: CategoryNoise, verbose: bool) -> list[Line]:
    cases = category.unstable if verbose else category.unstable[:MOST_CASES_LISTED]
    total = len(category.unstable)
    count = f"{len(cases)} of {total:,}; -v lists all" if len(cases) < total else f"{total:,}"
    return [
        Line(f"Unstable in {category.name} ({count}):", "strong"),
        *(Line(f"  {shortened(c.key, 200)}  (passed {c.passes} of {c.samples})") for c in cases),
    ]


def document(noise: Noise) -> dict[str, Any]:
    return {
        "summary": headline(noise).text,
        "runs": noise.runs,
        "flip_rate": noise.total.flip_rate,
        "notes": [note.text for note in notes(noise)],
        "categories": [
            _figures(category) | {"unstable": [case.key for case in category.unstable]}
            for category in noise.categories
        ],
        "total": _figures(noise.total),
    }


def _figures(category: CategoryNoise) -> dict[str, Any]:
    names = ("name", "cases", "rate", "run_rates", "gap", "noise_floor", "flip_rate")
    return {name: getattr(category, name) for name in (*names, "between", "within")} | {
        "unstable_cases": len(category.unstable),
        "detectable_drop": category.doubling._asdict(),
        "add": better_buy(category),
    }
