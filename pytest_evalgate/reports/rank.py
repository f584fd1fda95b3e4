"""A ranking of variants, in words, cells and JSON."""

from collections.abc import Iterator
from typing import Any

from ..analysis.ranking import Ranking, Variant
from ..errors import listed
from . import figures
from .advice import Note
from .figures import counted, percent, points, shortened
from .layout import Column, Line, Tone
from .study import Cells, cells_of, study_lines


def headline(ranking: Ranking) -> Note:
    winner, count = ranking.winner, len(ranking.variants)
    gain = f"{points(winner.change, signed=True)} points"
    if winner.change <= 0:
        among = f"of {count:,} " if count > 1 else ""
        text = f"No variant beats the baseline. The best {among}is {winner.name}, at {gain}."
        return Note(text, "warning")
    if count == 1:
        verdict = "more than noise explains" if ranking.winner_shown else "which could be noise"
        text = f"{winner.name}, the only variant, gains {points(winner.change)} points, {verdict}."
    else:
        verdict = "survives the selection" if ranking.winner_shown else "could be luck"
        text = (
            f"{winner.name} is the best of {count:,} variants, at {gain}, and its gain {verdict}. "
            f"Picking the best of {count:,} would alone give about "
            f"{points(ranking.selection_bias, signed=True)}."
        )
    if winner.missing and not ranking.winner_shown:
        text += f" It lacks {counted(winner.missing, 'answer')}, which may explain the gain."
    if ranking.winner_blocked_in:
        return Note(f"{text} But the gate would block it.", "warning")
    return Note(text, "good" if ranking.winner_shown else "warning")


def tone_of(ranking: Ranking, variant: Variant) -> Tone:
    return headline(ranking).tone if variant is ranking.winner and ranking.winner_shown else "plain"


def interval_title(ranking: Ranking) -> str:
    return figures.change_title(ranking.policy.confidence)


def change_cell(variant: Variant, pad: int = 0) -> str:
    return f"{points(variant.change, signed=True):>{pad}} {figures.interval(variant.interval)}"


def rank_table(ranking: Ranking) -> Cells:
    rows = ranking.variants
    pad = max(len(points(row.change, signed=True)) for row in rows)
    columns = {
        Column("variant", numeric=False): [row.name for row in rows],
        Column("passed", spare=3): [percent(row.rate) for row in rows],
        Column(interval_title(ranking), numeric=False): [change_cell(row, pad) for row in rows],
        Column("broke/fixed", spare=2): [f"{row.broken:,}/{row.fixed:,}" for row in rows],
        Column("adj. p", spare=1): [figures.p_value(row.p_adjusted) for row in rows],
    }
    if any(row.labels for row in rows):
        columns[Column("labels", numeric=False, spare=4)] = [
            shortened(" ".join(map("=".join, row.labels.items())), 60) for row in rows
        ]
    return cells_of(columns, [tone_of(ranking, row) for row in rows])


def notes(ranking: Ranking) -> list[Note]:
    return [*(Note(text, "warning") for text in _warnings(ranking)), *map(Note, _advice(ranking))]


def _warnings(ranking: Ranking) -> Iterator[str]:
    if ranking.winner_blocked_in:
        where = listed(ranking.winner_blocked_in, 4)
        yield (
            f"The gate would block {ranking.winner.name}, in {where}."
            " `evalgate compare` lists the broken cases."
        )
    if lacking := listed((f"{v.name} {v.missing:,}" for v in ranking.variants if v.missing), 4):
        yield (
            f"Some samples have no answer ({lacking}). Errors can hide hard cases, so a gain is "
            "shown only if it holds with them as failures. Rerun them."
        )
    if ranking.left_out:
        yield f"Left out for every variant, as some lack them: {counted(ranking.left_out, 'case')}."


def _advice(ranking: Ranking) -> Iterator[str]:
    yield (
        f"Ranked on {counted(ranking.cases, 'case')} outside the holdout, of which the baseline "
        f"passes {percent(ranking.baseline_rate)}. The p-values allow for the selection and the "
        "intervals don't. Include every variant that you tried, the discarded ones too."
    )
    if ranking.winner.change <= 0:
        return
    if ranking.lead and ranking.lead.low <= 0:
        yield (
            f"It can't be told from the runner-up, {ranking.variants[1].name}: its lead is "
            f"{figures.interval(ranking.lead)} points."
        )
    if ranking.holdout_cases:
        yield (
            f"To confirm it, run {ranking.winner.name} alone on the holdout's "
            f"{counted(ranking.holdout_cases, 'case')}, once: `pytest --evalgate-holdout`, or "
            "`evalgate compare --holdout`."
        )
    else:
        yield (
            "To confirm it, use cases that played no part in the choice. The baseline has none: "
            "mark new ones `split: holdout`, update the baseline, and run the winner once with "
            "`pytest --evalgate-holdout`."
        )


def rank_lines(ranking: Ranking, width: int | None = None) -> list[Line]:
    return study_lines(headline(ranking), [rank_table(ranking)], notes(ranking), width)


def document(ranking: Ranking) -> dict[str, Any]:
    figures_of_all = ("selection_bias", "winner_shown", "winner_blocked_in", "baseline")
    return {
        "summary": headline(ranking).text,
        "winner": ranking.winner.name,
        **{name: getattr(ranking, name) for name in figures_of_all},
        "baseline_rate": ranking.baseline_rate,
        "compared": len(ranking.variants),
        "cases": ranking.cases,
        "left_out": ranking.left_out,
        "notes": [note.text for note in notes(ranking)],
        "variants": ranking.variants,
    }
