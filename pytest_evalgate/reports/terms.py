"""What each column and status means, for a reader without statistics."""

from collections.abc import Iterable

from ..policy.model import Policy
from .layout import Column

_STATUSES = {
    "blocked": "It got worse than the policy allows, so the change doesn't ship.",
    "incomplete": "Too many answers are missing, or can't be compared, to judge it.",
    "regressed": "It clearly got worse, but the policy only warns about it.",
    "likely worse": "It got much worse, but on too few cases to be sure.",
    "cases broke": "More cases that used to pass now fail than is usual, but too few to block.",
    "inconclusive": "It may have got worse by more than is allowed, or it may be noise.",
    "down, may be noise": "It fell, but chance alone can move so few cases this far.",
    "no clear change": "It barely moved. With so few cases, a small change could go unseen.",
    "no change": "No case moved. There are too few cases to rule out a small drop in others.",
    "pass": "It met the policy's rule.",
    "up, may be noise": "It rose, but chance alone can move so few cases this far.",
    "likely better": "It got much better, but on too few cases to be sure.",
    "improved": "It clearly got better.",
    "stopped early": "The run ended before all of its cases were needed.",
    "accepted": "Someone marked this change as intended, so it doesn't block.",
}


def status_terms(words: Iterable[str]) -> list[tuple[str, str]]:
    """The meaning of each status among `words`, the gravest first."""
    used = {word.lower() for word in words}
    used |= {part for word in used for part in word.split(", ")}
    return [(word, meaning) for word, meaning in _STATUSES.items() if word in used]


def row_terms(pools: Iterable[str]) -> list[tuple[str, str]]:
    meanings = {
        "overall": "The categories that can block, judged together.",
        "total": "Every case that was compared. It never blocks.",
    }
    return [(name, meanings[name]) for name in pools]


def column_terms(columns: Iterable[Column], policy: Policy) -> list[tuple[str, str]]:
    meanings = {
        "baseline": "The stored result that this run is compared with.",
        "change": "Now minus baseline. For a pass rate, from 90% to 85% is a change of -5 points.",
        "margin": "A change up to this size never blocks. A larger one blocks if there are enough "
        "cases to show that it is real.",
        "broke/fixed": "How many cases went from pass to fail, and from fail to pass. A case with "
        "repeats counts by the share of its passes that it lost or gained.",
        "severity": "High and critical categories can block. Medium and low ones only warn.",
        f"{policy.confidence * 100:g}% interval": "The range that the true change is likely in.",
        "adj. p": "The chance that noise alone would show such a drop, allowing for the number of "
        f"categories. Under {policy.alpha:g}, the drop counts as real.",
        "detects": f"The smallest drop that these cases reveal {policy.power:.0%} of the time.",
        "needs": "The cases that it takes to detect the allowed drop, at this run's noise.",
        "noise": "How far a rerun of the unchanged system could move the result.",
        "design effect": "How many of these related cases are worth one independent case.",
    }
    return [(c.title, meanings[c.title]) for c in columns if c.title in meanings]
