"""A measured figure beside its target. A simulated share may miss by three standard errors."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from pytest_evalgate.gate.judging import judge
from pytest_evalgate.gate.member import Member
from pytest_evalgate.gate.status import Status
from pytest_evalgate.policy.model import Policy, Settings
from pytest_evalgate.stats.checks import Paired

DEFAULT = Policy()
# Nothing but the test protects the level.
STRICT = Policy(defaults=Settings(margin=Fraction(0), underpowered="block"))


class Figure(NamedTuple):
    name: str
    measured: float
    target: str
    met: bool

    def __str__(self) -> str:
        verdict = "ok" if self.met else "MISSED"
        return f"  {self.name:<78} {self.measured:>9.4g}  {self.target:<16} {verdict}"


def blocks(categories: Iterable[Paired], policy: Policy) -> bool:
    members = [Member("", policy.defaults, paired) for paired in categories]
    return any(judgement.status is Status.BLOCKED for judgement in judge(members, policy))


def _error(share: float, runs: int) -> float:
    return 3 * math.sqrt(share * (1 - share) / runs)


def at_most(name: str, count: int, runs: int, limit: float) -> Figure:
    return Figure(name, count / runs, f"<= {limit:g}", count / runs <= limit + _error(limit, runs))


def at_least(name: str, count: int, runs: int, limit: float) -> Figure:
    return Figure(name, count / runs, f">= {limit:g}", count / runs >= limit - _error(limit, runs))


def near(name: str, measured: float, expected: float, tolerance: float) -> Figure:
    return Figure(name, measured, f"about {expected:.4g}", abs(measured - expected) <= tolerance)


def share_near(name: str, count: int, runs: int, expected: float) -> Figure:
    """`expected` is known to two digits."""
    return near(name, count / runs, expected, _error(expected, runs) + 0.005)
