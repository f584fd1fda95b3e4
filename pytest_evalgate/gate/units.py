"""A table's cells may carry a unit, as in `12 ms`. Such numbers compare only with their like."""

from collections.abc import Sequence

from ..errors import InputError, quoted
from ..policy.model import Metric, Percentage, Policy
from ..runs.labels import unit_label
from ..runs.run import Run


def check_units(runs: Sequence[Run], policy: Policy) -> None:
    of_entries = (m for entry in policy.categories for m in entry.changes.get("metrics", ()))
    for metric in (*policy.defaults.metrics, *of_entries):
        label = unit_label(metric.name)
        if not any(label in run.header.labels for run in runs):
            continue
        holders = (run for run in runs if run.measure(metric.name) is not None)
        sources = {run.header.labels.get(label, "no unit"): run.source for run in holders}
        if len(sources) > 1:
            found = " and ".join(f"{unit} in {source}" for unit, source in sources.items())
            raise InputError(f"the column {quoted(metric.name)} has {found}. Use one unit.")
        if "%" in sources:
            _check_shares(metric, policy)


def _check_shares(metric: Metric, policy: Policy) -> None:
    """85% is read as 0.85, so a margin of 5 would allow any drop."""
    for key in ("margin", "floor", "ceiling"):
        value = getattr(metric, key)
        if value is not None and value >= 1 and not isinstance(value, Percentage):
            message = (
                f"the column {quoted(metric.name)} holds percentages, so its {key} is a share."
            )
            shown = f"{float(value):g}%, or {float(value) / 100:g}"
            raise policy.error(metric.line, f"{message} Write {shown}.")
