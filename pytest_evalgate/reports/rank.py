"""A ranking of variants, in words, a table and JSON."""

from collections.abc import Iterator
from typing import Any

from ..analysis.ranking import Ranking, Variant
from ..files.secrets import masked
from ..stats.intervals import Interval
from . import figures
from .advice import Note
from .figures import counted, excerpt, joined
from .layout import Column, Line, Tone
from .study import (
    Table,
    amount_cell,
    amount_words,
    level_cell,
    measure_name,
    measure_title,
    study_lines,
    unit_words,
)

_GATE_WORDS = {"pass": "passes", "block": "blocks", "incomplete": "can't judge"}


def headline(ranking: Ranking) -> Note:
    winner, choice, count = ranking.winner, ranking.best_that_ships, len(ranking.variants)
    if ranking.gain(winner) <= 0:
        level = level_cell(ranking.measure, ranking.baseline_rate)
        name = measure_name(ranking.measure).removeprefix("the ")
        return Note(f"No variant beats the baseline's {name} of {level}.", "warning")
    leaders, moves = [variant.name for variant in ranking.leaders], _moves(ranking, winner)
    if len(leaders) > 1:
        lead = f"{joined(leaders)} tie for the largest gain: each {moves}."
    elif count > 1:
        lead = f"{winner.name} has the largest gain of {count:,} variants: it {moves}."
    else:
        lead = f"{winner.name}, the only variant, {moves}."
    if winner is choice:
        stopped = [f" The gate {_stops(tied)}." for tied in ranking.leaders if tied.gate != "pass"]
        tone: Tone = "good" if winner.gain_shown and not stopped else "warning"
        return Note(f"{lead} {_luck(ranking, winner)}{''.join(stopped[:2])}", tone)
    if choice:
        instead = f"Of those that it passes, {choice.name} {_moves(ranking, choice)}."
        instead += f" {_luck(ranking, choice)}"
    else:
        instead = "No variant both beats the baseline and passes." * (count > 1)
    return Note(f"The gate {_stops(winner)}, although it {moves}. {instead}".strip(), "warning")


def _moves(ranking: Ranking, variant: Variant) -> str:
    """Such as "raises the pass rate from 80.0% to 90.0%"."""
    apart = figures.percents_apart if ranking.measure.kind == "check" else figures.numbers_apart
    before, after = apart(ranking.baseline_rate, variant.rate)
    verb = "raises" if variant.change > 0 else "lowers"
    return f"{verb} {measure_name(ranking.measure)} from {before} to {after}"


def _luck(ranking: Ranking, variant: Variant) -> str:
    if variant.gain_shown:
        return "That is more than luck explains."
    if variant.missing:
        return f"That could be luck, or come from its {counted(variant.missing, 'missing answer')}."
    return "That could be luck."


def _stops(variant: Variant) -> str:
    verb = "would block" if variant.gate == "block" else "could not judge"
    return f"{verb} {variant.name}{f' in {joined(variant.stopped_by)}' * bool(variant.stopped_by)}"


def tone_of(ranking: Ranking, variant: Variant) -> Tone:
    if variant.gate != "pass":
        return "bad" if variant.gate == "block" else "warning"
    choice = ranking.best_that_ships
    return (
        "good"
        if choice and variant.gain_shown and variant in ranking.level_with(choice)
        else "plain"
    )


def gate_cell(variant: Variant) -> str:
    return _GATE_WORDS[variant.gate]


def interval_title(ranking: Ranking) -> str:
    return figures.change_title(ranking.policy.confidence)


def _interval(ranking: Ranking, interval: Interval) -> str:
    return f"[{', '.join(amount_cell(ranking.measure, end, signed=True) for end in interval)}]"


def change_cells(ranking: Ranking) -> list[str]:
    rows = ranking.variants
    changes = [amount_cell(ranking.measure, row.change, signed=True) for row in rows]
    pad = max(map(len, changes))
    return [
        f"{c:>{pad}} {_interval(ranking, r.interval)}" for c, r in zip(changes, rows, strict=True)
    ]


def rank_table(ranking: Ranking) -> Table:
    rows, measure = ranking.variants, ranking.measure
    columns = {
        Column("variant", numeric=False): [row.name for row in rows],
        Column("mean" if measure.name else "passed", spare=2): [
            level_cell(measure, row.rate) for row in rows
        ],
        Column(interval_title(ranking), numeric=False): change_cells(ranking),
        Column("worse/better", spare=3): [f"{row.broken:,}/{row.fixed:,}" for row in rows],
        Column("adj. p", spare=1): [figures.p_value(row.p_adjusted) for row in rows],
        Column("the gate", numeric=False): list(map(gate_cell, rows)),
    }
    if any(row.labels for row in rows):
        columns[Column("labels", numeric=False, spare=4)] = [
            excerpt(" ".join(map("=".join, row.labels.items())), 60) for row in rows
        ]
    title = f"{measure_title(measure)}, with changes {unit_words(measure)}"
    return Table.of(title, columns, [tone_of(ranking, row) for row in rows])


def runs_line(ranking: Ranking) -> str:
    return f"Baseline: {ranking.baseline}, at {level_cell(ranking.measure, ranking.baseline_rate)}"


def notes(ranking: Ranking) -> list[Note]:
    return [*(Note(text, "warning") for text in _warnings(ranking)), *map(Note, _advice(ranking))]


def _warnings(ranking: Ranking) -> Iterator[str]:
    if stopped := [_stops(variant) for variant in ranking.variants if variant.gate != "pass"]:
        more = f" It also stops {len(stopped) - 4:,} more." * (len(stopped) > 4)
        said = " ".join(f"The gate {each}." for each in stopped[:4])
        yield f"{said}{more} `evalgate compare` says why."
    if lacking := joined([f"{v.name} {v.missing:,}" for v in ranking.variants if v.missing], 4):
        yield (
            f"Some answers are missing ({lacking}). Errors can hide hard cases, so a gain counts "
            "only if it holds with a bad result in their place. Rerun them."
        )
    if ranking.left_out:
        cases = counted(ranking.left_out, "case")
        yield f"The ranking leaves out {cases} that not every variant answered."


def _advice(ranking: Ranking) -> Iterator[str]:
    count, measure, choice = len(ranking.variants), ranking.measure, ranking.best_that_ships
    outside = " outside the holdout" * bool(ranking.holdout_cases)
    text = f"The ranking uses {counted(ranking.cases, 'case')}{outside}."
    if count > 1:
        text += (
            f" By luck alone, the best of {count:,} equal variants would gain about "
            f"{amount_words(measure, ranking.selection_bias)}. The p-values allow for that, and "
            "the intervals don't."
        )
    yield f"{text} Include every variant that you tried, even those that you discarded."
    if others := sorted({other.name for other in ranking.other_measures} - {""}):
        yield f"`--metric NAME` ranks on another metric. The policy has {joined(others, 4)}."
    if choice is None:
        return
    if ranking.lead and ranking.lead.low <= 0 and ranking.leaders == [choice]:
        low, high = (amount_cell(measure, end, signed=True) for end in ranking.lead)
        yield (
            f"{choice.name} is not clearly better than {ranking.variants[1].name}: its lead may be "
            f"anything from {low} to {high}{' points' * (measure.kind == 'check')}."
        )
    one = choice.name if len(ranking.level_with(choice)) == 1 else "the variant that you choose"
    command = "evalgate compare --holdout" if ranking.imported else "pytest --evalgate-holdout"
    if ranking.holdout_cases:
        cases = counted(ranking.holdout_cases, "case")
        yield f"To confirm the gain, judge {one} once on the holdout's {cases}, with `{command}`."
    else:
        yield (
            "To confirm the gain, use cases that played no part in the choice. Mark new ones "
            f"`split: holdout`, add them to the baseline, and judge {one} once with `{command}`."
        )


def rank_lines(ranking: Ranking, width: int | None = None) -> list[Line]:
    runs = f"{runs_line(ranking)}."
    return study_lines(headline(ranking), runs, [rank_table(ranking)], notes(ranking), width)


def document(ranking: Ranking) -> dict[str, Any]:
    winner, choice, leaders = ranking.winner, ranking.best_that_ships, ranking.leaders
    return {
        "summary": headline(ranking).text,
        "metric": ranking.measure.name or None,
        "winner": winner.name,
        "tied": [variant.name for variant in leaders if len(leaders) > 1],
        "best_that_ships": choice and choice.name,
        "selection_bias": ranking.selection_bias,
        "winner_shown": winner.gain_shown,
        "winner_blocked_in": winner.stopped_by if winner.gate == "block" else [],
        "baseline": ranking.baseline,
        "baseline_rate": ranking.baseline_rate,
        "compared": len(ranking.variants),
        "cases": ranking.cases,
        "left_out": ranking.left_out,
        "notes": [note.text for note in notes(ranking)],
        "variants": [
            vars(variant) | {"labels": {name: masked(v) for name, v in variant.labels.items()}}
            for variant in ranking.variants
        ],
    }
