"""Reading a baseline, and refusing a run that can't serve as one."""

from pathlib import Path

from ..errors import InputError
from ..runs.run import Run
from ..runs.stored import read_stored


def read_baseline(path: Path) -> Run:
    baseline = read_stored(path)
    _check_whole(baseline)
    return baseline


def check_baseline(baseline: Run, holdout: bool) -> None:
    _check_whole(baseline)
    if not baseline.split(holdout=holdout).answered.any():
        which = "in the holdout" if holdout else "outside the holdout"
        fix = "Mark cases with `split: holdout`, then run" if holdout else "Run"
        where = which if holdout or baseline.answered.any() else "at all"
        raise InputError(
            f"{baseline.source}: the baseline has no answered case {where}. "
            f"{fix} `pytest --evalgate-update`."
        )


def _check_whole(baseline: Run) -> None:
    if baseline.end is None:
        fault, fix = "is cut off", "Restore it from git, or use a run that finished"
    elif baseline.stopped_early:
        fault, fix = "stopped early", "Use a run without --evalgate-early-stop"
    elif baseline.end.problems:
        fault, fix = "was not judged", f"{baseline.end.problems[0]} Use a run that finished"
    else:
        return
    raise InputError(f"{baseline.source}: it {fault}, so it can't serve as a baseline. {fix}.")
