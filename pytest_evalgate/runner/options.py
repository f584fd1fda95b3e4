"""What the user asked for, as plain values that the plugin fills in."""

import math
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError, quoted


@dataclass(frozen=True)
class Options:
    """The first group of fields are the `--evalgate-*` options, as they were typed."""

    report: list[str]
    only: list[str]
    accept: list[str]
    holdout: bool
    early_stop: bool
    update: bool
    prune: bool
    new_only: bool
    renew: list[str]
    save: str | None
    resume: bool
    regrade: str | None
    policy: str | None
    baseline: str | None
    against: str | None
    repeat: str | None
    concurrency: str | None
    budget: str | None
    seed: str | None
    label: list[str]
    show_outputs: bool

    root: Path
    here: Path  # where the command was started; the paths above are relative to it
    asks_for_verdict: bool
    shard: tuple[int, int] | None  # this one's number, and how many there are
    names_paths: bool  # the command line says what to collect
    other_outputs: list[Path]  # what pytest itself writes
    runs_tests: bool
    runs_after_collection_errors: bool
    has_workers: bool
    verbose: bool

    def path(self, name: str | None) -> Path | None:
        return None if name is None else self.here / name

    def check_combinations(self) -> None:
        for name, given in {"prune": self.prune, "new-only": self.new_only}.items():
            if given and not self.update:
                raise InputError(f"--evalgate-{name} is part of an update. Add --evalgate-update.")
        if self.against is not None and self.update and not self.baseline:
            raise InputError(
                "--evalgate-against reads another commit's baseline, which an update can't change. "
                "Leave it out, or name the file to write with --evalgate-baseline."
            )
        if self.renew and not self.new_only:
            raise InputError("--evalgate-renew adds to --evalgate-new-only. Give that option too.")
        if self.regrade is not None and self.repeat is not None and not self.new_only:
            raise InputError(
                "--evalgate-regrade grades each stored answer once, so --evalgate-repeat can't "
                "apply. Leave it out."
            )
        if self.seed is not None and not self.early_stop:
            raise InputError(
                "--evalgate-seed orders a run that may stop. Add --evalgate-early-stop."
            )
        if self.early_stop and self.shard:
            raise InputError(
                "--evalgate-early-stop must see the whole suite, so it can't run in shards. "
                "Use pytest-xdist, or leave it out."
            )
        for name in ("holdout", "early_stop", "report", "accept"):
            if self.update and getattr(self, name) and not (name == "accept" and self.regrade):
                raise InputError(
                    f"--evalgate-{name.replace('_', '-')} is for a gate, and an update judges "
                    "nothing. Leave one out."
                )


def amount(option: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise InputError(
            f"{option}: {quoted(text)} is not a number above 0. Give it in the unit of the "
            "recorded `cost`, without a currency sign, as in 2.50."
        )
    return value
