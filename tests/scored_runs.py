"""Runs that hold a score and no grade."""

from dataclasses import replace

import numpy as np

from pytest_evalgate.runs.records import Sample
from pytest_evalgate.runs.run import Run


def scored_run(values, source="scores", categories=1):
    """From a row for each case and a column for each sample."""
    samples = (
        Sample(
            f"case{case}",
            f"c{case % categories}",
            "scored",
            sample=sample,
            repeats=values.shape[1],
            measures={"score": float(value)},
        )
        for (case, sample), value in np.ndenumerate(values)
    )
    return replace(Run.of(samples), source=source)
