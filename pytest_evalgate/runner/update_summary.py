"""What a baseline update did, for a terminal."""

from ..errors import listed
from ..reports.figures import categories, counted
from ..reports.layout import Line, paragraph
from ..reports.verdict import what_fell
from .update import Update


def update_lines(update: Update, name: str, width: int | None, prune_option: str) -> list[Line]:
    size = f"{counted(update.cases, 'case')} in {categories(update.categories)}"
    if update.first:
        opening = f"Stored the baseline in {name}: {size}. Commit it, then run pytest --evalgate."
    else:
        counts = f"{update.changed:,} changed, {update.added:,} added, {update.pruned:,} pruned"
        opening = f"Updated the baseline in {name}: {counts}; it holds {size}. Commit it."
    lines = paragraph(opening, width, "good")
    for result in update.regressions:
        text = f"This accepts a regression: {what_fell(result.name, result)}."
        lines += paragraph(f"{text} To undo it, restore the file from git.", width, "bad", "- ")
    notes = []
    if update.dropped_categories:
        notes.append(f"No gate will judge these any more: {listed(update.dropped_categories)}.")
    if update.pruning_held_by:
        files = listed(update.pruning_held_by, 4)
        notes.append(
            f"Nothing was pruned, as the run didn't collect all of {files}. "
            "Prune from the whole suite, or say what that is with `paths` in the policy."
        )
    if update.mixed_labels:
        notes.append(
            "The baseline now mixes runs with different labels. Update it from a whole run."
        )
    lines += [line for note in notes for line in paragraph(note, width, "warning", "- ")]
    warnings = {
        "Kept from the old baseline: {} that this run didn't replace.": update.kept,
        f"Not collected any more: {{}}. If retired, remove with {prune_option}.": update.retired,
        "Left out: {} without an answer, which no gate will judge.": update.unanswered,
        "Fewer repeats than before, and so less power: {}.": update.fewer_repeats,
    }
    for template, cases in warnings.items():
        if cases:
            lines += paragraph(template.format(counted(cases, "case")), width, "warning", "- ")
    return lines
