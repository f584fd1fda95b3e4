"""What a user chooses where a file of results can be read in several ways."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal, TypedDict

from ..errors import InputError, listed, quoted
from ..files.names import storable

Named = Literal["scorer", "metric", "filter", "provider", "prompt"]


class Choices(TypedDict, total=False):
    """A format ignores the choices that it has no use for, so that formats can be mixed."""

    scorer: str | Sequence[str]
    metric: str | Sequence[str]
    filter: str | Sequence[str]
    provider: str | Sequence[str]
    prompt: str | Sequence[str]
    threshold: float
    category_field: str


def named(choices: Choices, option: Named) -> list[str]:
    names = choices.get(option, ())
    return [names] if isinstance(names, str) else list(names)


def chosen(path: Path, choices: Choices, option: Named, available: Collection[str]) -> str:
    """The first one named that the file has; with none named, its only one."""
    wanted = named(choices, option)
    for name in wanted or (available if len(available) == 1 else ()):
        if name in available:
            return name
    raise unchosen(path, option, wanted, [quoted(name) for name in available])


def unchosen(path: Path, option: Named, wanted: list[str], available: list[str]) -> InputError:
    found = listed(available, 30) or "none"
    if not wanted:
        message = f"it has {len(available)} {option}s: {found}. Choose one with --{option}."
    else:
        message = (
            f"it has no {option} {' or '.join(map(quoted, wanted))}; it has {found}. "
            f"Correct --{option}, or repeat it where files differ."
        )
    return InputError.at(path, None, message)


def grading_labels(choices: Choices, *options: Named) -> dict[str, str]:
    """Labels for the choices that decide a grade, so that a report shows when they change."""
    labels: dict[str, str] = {
        option: storable(", ".join(names))
        for option in options
        if (names := named(choices, option))
    }
    if "threshold" in choices:
        labels["threshold"] = f"{choices['threshold']:g}"
    return labels
