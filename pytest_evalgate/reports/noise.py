"""The noise of one system, in words, tables and JSON."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ..analysis.noise import CategoryNoise, Noise
from ..gate.metrics import Measure
from ..runs.keys import concealed
from ..stats.variance import Estimate
from .advice import Note
from .figures import NONE, counted, joined, number, shortened
from .layout import Column, Line, paragraph
from .study import (
    Table,
    amount_cell,
    amount_words,
    drop_words,
    level_cell,
    measure_name,
    measure_title,
    named_runs,
    study_lines,
    unit_words,
)

MOST_CATEGORIES_WITH_CASES = 6
MOST_CASES_LISTED = 5


def headline(noise: Noise) -> Note:
    total, measure = noise.total, noise.total.measure
    if not total.within:
        what = measure.name or ("grade" if noise.grader_only else "result")
        same = f"each case got the same {what} every time."
        if others := [row.measure.name for row in noise.rows if row.is_total and row.within]:
            return Note(f"There is noise in {joined(others)}, but {same}")
        return Note(f"No noise: {same}", "warning" if noise.cached_repeats else "good")
    if total.gap and total.gap > 2 * total.noise_floor:
        return Note(
            f"These don't look like {_what_ran(noise)} of one system. They differ by "
            f"{amount_words(measure, total.gap)} in {measure_name(measure)}, and noise explains "
            f"{amount_words(measure, total.noise_floor)}. The figures below hold only for reruns "
            "with nothing changed.",
            "warning",
        )
    split = total.split
    if noise.grader_only and split:
        moves = _moves(measure, _estimate_cell(measure, split.grader))
        return Note(f"When the same answer is graded twice, {moves}.")
    text = f"With nothing changed, {_moves(measure, moved_cell(total))} between two answers."
    if split and split.system:
        system, grader = (_estimate_cell(measure, part) for part in (split.system, split.grader))
        return Note(f"{text} The system accounts for {system} and the grader for {grader}.")
    if total.gap:
        gap = amount_words(measure, total.gap)
        text += f" Over all cases, the {_what_ran(noise)} differ by up to {gap}."
    return Note(text)


def _moves(measure: Measure, amount: str) -> str:
    if measure.kind == "score":
        return f"a case's {measure.name} moves by about {amount}"
    return f"{amount} of cases flip{f' in {measure.name}' * bool(measure.name)}"


def _what_ran(noise: Noise) -> str:
    return f"{noise.reruns} runs" if noise.reruns > 1 else "repeats"


def _moved(measure: Measure, variance: float) -> float:
    """A check's flip rate, or the standard deviation of a score's change between two answers."""
    return variance if measure.kind == "check" else math.sqrt(variance)


def moved_title(measure: Measure) -> str:
    return "flips" if measure.kind == "check" else "moves by"


def moved_cell(row: CategoryNoise) -> str:
    return level_cell(row.measure, _moved(row.measure, row.flip_rate))


def _estimate_cell(measure: Measure, estimate: Estimate | None) -> str:
    if estimate is None:
        return NONE
    value, low, high = (
        level_cell(measure, _moved(measure, each)) for each in (estimate.value, *estimate.interval)
    )
    return f"{value} ({low} to {high})"


def by_measure(noise: Noise) -> dict[Measure, list[CategoryNoise]]:
    """The noisiest category first, and the total last where there are several."""
    groups: dict[Measure, list[CategoryNoise]] = {row.measure: [] for row in noise.rows}
    for row in sorted(noise.rows, key=lambda row: (row.is_total, -row.within, row.name)):
        if not row.is_total or len(groups[row.measure]) > 1:
            groups[row.measure].append(row)
    return groups


def unstable_rows(noise: Noise) -> list[CategoryNoise]:
    return [row for rows in by_measure(noise).values() for row in rows if row.unstable]


def _what_helps(row: CategoryNoise) -> str:
    return "repeats" if row.doubling.repeats_will_do else "cases"


def _names(rows: Sequence[CategoryNoise]) -> dict[Column, list[str]]:
    return {Column("category", numeric=False): [row.category for row in rows]}


def noise_table(measure: Measure, rows: Sequence[CategoryNoise]) -> Table:
    columns = _names(rows) | {
        Column("cases", spare=2): [f"{row.cases:,}" for row in rows],
        Column("mean" if measure.name else "passed", spare=6): [
            level_cell(measure, row.rate) for row in rows
        ],
        Column("widest gap", spare=1): [amount_cell(measure, row.gap) for row in rows],
        Column("noise", spare=4): [f"+/-{amount_cell(measure, r.noise_floor)}" for r in rows],
        Column(moved_title(measure)): [moved_cell(row) for row in rows],
        Column("unstable", spare=3): [f"{row.unstable_cases:,}" for row in rows],
        Column("add", numeric=False): ["" if r.is_total else _what_helps(r) for r in rows],
    }
    return Table.of(f"{measure_title(measure)}, with gaps {unit_words(measure)}", columns)


def split_table(noise: Noise, measure: Measure, rows: Sequence[CategoryNoise]) -> Table:
    """It is empty for a value that no grading changed, such as a cost."""
    graded = not measure.name or any(row.split and row.split.grader.value for row in rows)
    splits = [row.split for row in rows if row.split and graded]
    columns = _names([row for row in rows if row.split and graded]) | {
        Column("the system"): [_estimate_cell(measure, split.system) for split in splits],
        Column("the grader"): [_estimate_cell(measure, split.grader) for split in splits],
    }
    what = "flips" if measure.kind == "check" else "moves"
    intervals = f"with {noise.policy.confidence * 100:g}% intervals"
    return Table.of(f"What causes the {what} in {measure_name(measure)}, {intervals}", columns)


def doubling_table(measure: Measure, rows: Sequence[CategoryNoise]) -> Table:
    titles = ("detects today", "with twice the cases", "with twice the repeats")
    columns = _names(rows) | {
        Column(title): [amount_cell(measure, row.doubling[index]) for row in rows]
        for index, title in enumerate(titles)
    }
    columns[Column("variance between cases")] = [number(row.between) for row in rows]
    columns[Column("within a case")] = [number(row.within) for row in rows]
    return Table.of(f"More cases or more repeats for {measure_name(measure)}", columns)


def notes(noise: Noise) -> list[Note]:
    return [*(Note(text, "warning") for text in _warnings(noise)), *map(Note, _advice(noise))]


def _warnings(noise: Noise) -> Iterator[str]:
    if noise.differences:
        yield (
            f"The runs differ in {joined(noise.differences)}. If the system or its grader changed, "
            "these figures overstate the noise. Use `evalgate compare` on such runs."
        )
    if noise.grader_only:
        yield (
            "These runs graded the same answers, one to each case, so all of this noise is the "
            "grader's. To measure the system's too, save a run with --evalgate-repeat 3 and grade "
            "that again."
        )
    if noise.cached_repeats:
        yield (
            f"In {joined(noise.cached_repeats, 4)} every repeat of a case gave the same output. If "
            "a cache or a fixed seed is the cause, add evalgate.sample to it."
        )
    if noise.unrepeated:
        left_out = counted(noise.unrepeated, "case")
        yield f"This leaves out {left_out} with only one answer. Repeats would measure them."
    if noise.unmatched:
        left_out = counted(noise.unmatched, "case")
        yield f"This leaves out {left_out} added or edited between the runs."


def _advice(noise: Noise) -> Iterator[str]:
    total = noise.total
    if not any(row.within for row in noise.rows):
        if not noise.grader_only:
            yield "Repeats would not help here. `evalgate plan` says how many cases would."
        return
    if total.split and total.split.system_alone and total.split.grader.value:
        alone = _estimate_cell(total.measure, total.split.system_alone)
        yield (
            "A grader's mistakes also hide some of the system's flips. If those mistakes fall at "
            f"random, the system would flip {alone} of cases under a perfect grader."
        )
    if any(_has_both_parts(row) for row in noise.rows if row.measure.kind == "score"):
        yield "For a score, the system's and the grader's moves add up as squares."
    if total.within and not noise.grader_only:
        yield _what_to_add(noise)
    yield (
        f"The widest gap is between the highest and the lowest of the {_what_ran(noise)}. Two runs "
        f"stay within the noise {noise.policy.confidence * 100:g}% of the time. An unstable case "
        "didn't get the same result every time."
    )


def _has_both_parts(row: CategoryNoise) -> bool:
    return bool(row.split and row.split.system and row.split.grader.value)


def _what_to_add(noise: Noise) -> str:
    able = [row for row in noise.categories if row.doubling.today]
    if not able:
        return "Add cases: no category has enough to detect a drop. `evalgate plan` says how many."
    typical = sorted(able, key=lambda row: row.doubling.today or 0)[len(able) // 2]
    measure, (today, *doubled) = typical.measure, typical.doubling
    more_cases, more_repeats = (amount_cell(measure, drop) for drop in doubled)
    verdict = "New cases help more than repeats"
    if typical.doubling.repeats_will_do:
        verdict = "Repeats help nearly as much as new cases"
    return (
        f"{verdict} in {typical.name}{', a typical category' * (len(able) > 1)}. It detects "
        f"{drop_words(measure, today or 0)} today, {more_cases} with twice the cases, and "
        f"{more_repeats} with twice the repeats. `evalgate plan` says what each margin needs."
    )


def noise_lines(noise: Noise, width: int | None = None, *, verbose: bool = False) -> list[Line]:
    """`verbose` lists every unstable case."""
    shaky, groups = unstable_rows(noise), by_measure(noise).items()
    shown = shaky if verbose else shaky[:MOST_CATEGORIES_WITH_CASES]
    lists = [_unstable_lines(row, verbose) for row in shown]
    if rest := sum(len(row.unstable) for row in shaky[len(shown) :]):
        lists.append(paragraph(f"Unstable in other categories: {rest:,}; -v lists all.", width))
    tables = [t for group in groups for t in (noise_table(*group), split_table(noise, *group))]
    runs = f"{named_runs(noise.runs)}."
    return study_lines(headline(noise), runs, tables, notes(noise), width, lists)


def _unstable_lines(row: CategoryNoise, verbose: bool) -> list[Line]:
    cases, total = row.unstable if verbose else row.unstable[:MOST_CASES_LISTED], len(row.unstable)
    count = f"{len(cases)} of {total:,}; -v lists all" if len(cases) < total else f"{total:,}"
    return [
        Line(f"Unstable in {row.name} ({count}):", "strong"),
        *(Line(f"  {shortened(c.key, 200)}  (passed {c.passes} of {c.samples})") for c in cases),
    ]


def document(noise: Noise) -> dict[str, Any]:
    grades = [row for row in noise.rows if not row.measure.name]
    return {
        "summary": headline(noise).text,
        "runs": len(noise.runs),
        "sources": noise.runs,
        "flip_rate": noise.total.flip_rate if grades else None,
        "notes": [note.text for note in notes(noise)],
        "categories": [_figures(row) for row in grades if not row.is_total],
        "total": _figures(noise.total) if grades else None,
        "metrics": [
            _figures(row)
            | {"category": row.category, "metric": row.measure.name, "kind": row.measure.kind}
            for row in noise.rows[len(grades) :]
        ],
    }


def _figures(row: CategoryNoise) -> dict[str, Any]:
    names = ("name", "cases", "gap", "noise_floor", "between", "within", "unstable_cases")
    found = {name: getattr(row, name) for name in names}
    if row.measure.kind == "score":
        noise = _moved(row.measure, row.flip_rate)
        found |= {"mean": row.rate, "run_means": row.run_rates, "noise": noise}
    else:
        found |= {"rate": row.rate, "run_rates": row.run_rates, "flip_rate": row.flip_rate}
        found |= {} if row.is_total else {"unstable": [concealed(c.key) for c in row.unstable]}
    split = row.split and {
        cause: estimate
        and {
            "estimate": _moved(row.measure, estimate.value),
            "interval": [_moved(row.measure, end) for end in estimate.interval],
        }
        for cause, estimate in row.split._asdict().items()
    }
    doubling = row.doubling._asdict()
    return found | {"detectable_drop": doubling, "add": _what_helps(row), "split": split}
