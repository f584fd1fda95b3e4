"""The three kinds of line in a stored run: a header, samples, and an end mark."""

import secrets
from datetime import datetime, timezone
from typing import Annotated, Literal

import msgspec

from ..files import limits

FORMAT_VERSION = 1

# "unrun" is a sample that early stopping made unnecessary.
Outcome = Literal["pass", "fail", "error", "skip", "unrun"]
Purpose = Literal["gate", "holdout", "update", "baseline", "imported"]


class Header(msgspec.Struct, frozen=True, omit_defaults=True):
    evalgate: int  # the format's version
    run_id: str
    purpose: Purpose
    time: str = ""
    commit: str = ""
    labels: dict[str, str] = {}
    grader_files: dict[str, str] = {}  # path: digest
    shard: tuple[int, int] | None = None  # this one's number, and how many there are
    seed: int | None = None  # of the order in which the cases ran

    @classmethod
    def new(cls, purpose: Purpose) -> "Header":
        now = datetime.now(timezone.utc)
        run_id = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        return cls(FORMAT_VERSION, run_id, purpose, now.isoformat(timespec="microseconds"))


class Detail(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """All that a sample holds besides its outcome. A baseline keeps none of it."""

    duration: float | None = None
    node: str = ""  # the pytest node id that reruns the case
    input: str = ""
    message: str = ""
    error_types: tuple[str, ...] = ()  # the exception's class and its bases, its own name first
    recorded: dict[str, float | str] = {}


class Sample(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    case: str
    category: str
    outcome: Outcome
    fingerprint: Annotated[str, msgspec.Meta(max_length=16)] = ""
    cluster: str = ""
    split: str = ""
    sample: Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)] = 0
    repeats: Annotated[int, msgspec.Meta(ge=1, le=limits.REPEATS)] = 1  # planned for this case
    detail: Detail | None = None

    @property
    def answered(self) -> bool:
        return self.outcome in ("pass", "fail")


class End(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    samples: int
    problems: tuple[str, ...] = ()  # why the run can't be judged, a sentence each
    unselected: tuple[str, ...] = ()  # cases that still exist but were left out of this run
    uncollected: tuple[str, ...] = ()  # files of evals that this run didn't collect whole
