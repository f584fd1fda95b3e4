"""What a user chooses where a file of results can be read in several ways."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict

from ..errors import InputError, listed, quoted
from ..files.names import storable

Named = Literal["scorer", "metric", "filter", "provider", "prompt", "id_field"]


class Options(TypedDict, total=False):
    """The command's options, as keywords."""

    scorer: str | Sequence[str]
    metric: str | Sequence[str]
    filter: str | Sequence[str]
    provider: str | Sequence[str]
    prompt: str | Sequence[str]
    threshold: float
    category_field: str
    id_field: str | Sequence[str]


_ONE_GRADE = (
    "One score gives the grade. To gate several together, name them under `metrics` in the policy."
)
_PURPOSES = {
    "scorer": "It chooses the scorer that gives an Inspect log its grade.",
    "metric": "It chooses the column or score that gives the grade.",
    "filter": "It chooses among the filters of lm-evaluation-harness.",
    "provider": "It chooses among promptfoo's providers.",
    "prompt": "It chooses among promptfoo's prompts.",
    "threshold": "It turns a score into a pass or a fail. Name that score with --metric.",
    "category_field": "It names the field of a table or of a tool's results to group cases by.",
    "id_field": "It names the field of a table or of a tool's results that identifies a case.",
}


@dataclass
class Choices:
    """The options, and which of them have acted.

    A format passes over the options that it has no use for, so that formats can be mixed. An
    option that none of a command's files uses is refused.
    """

    options: Options
    _used: set[tuple[str, object]] = field(default_factory=set)

    def __post_init__(self) -> None:
        if unknown := sorted(self.options.keys() - Options.__optional_keys__):
            raise TypeError(f"unexpected keyword {unknown[0]!r}")

    @property
    def threshold(self) -> float | None:
        return self.options.get("threshold")

    @property
    def category_field(self) -> str | None:
        return self.options.get("category_field")

    def names(self, option: Named) -> list[str]:
        names = self.options.get(option, ())
        return [names] if isinstance(names, str) else list(names)

    def use(self, option: str, *values: object) -> None:
        self._used.update((option, value) for value in values)

    def chosen(self, path: str | Path, option: Named, available: Collection[str]) -> str:
        """The first of the option's names that the file has. With none named, its only one."""
        wanted = self.names(option)
        for name in wanted or (available if len(available) == 1 else ()):
            if name in available:
                self.use(option, name)
                return name
        raise self.unchosen(path, option, [quoted(name) for name in available])

    def unchosen(self, path: str | Path, option: Named, available: list[str]) -> InputError:
        found = listed(available, 30) or "none"
        if wanted := self.names(option):
            message = (
                f"it has no {option} {' or '.join(map(quoted, wanted))}; it has {found}. "
                f"Correct --{option}, or repeat it where files differ."
            )
        else:
            message = f"it has {len(available)} {option}s: {found}. Choose one with --{option}."
        return InputError.at(path, None, message)

    def labels(self, *options: Named) -> dict[str, str]:
        """Labels for the options that decide a grade, so that a report shows when they change."""
        labels: dict[str, str] = {
            option: storable(", ".join(names))
            for option in options
            if (names := self.names(option))
        }
        if self.threshold is not None:
            labels["threshold"] = f"{self.threshold:g}"
        return labels

    def check_used(self, sources: Sequence[str]) -> None:
        for option, given in self.options.items():
            values = [given] if isinstance(given, str) or not isinstance(given, Sequence) else given
            if unused := [value for value in values if (option, value) not in self._used]:
                is_second = option in ("scorer", "metric") and len(unused) < len(values)
                raise InputError(
                    f"--{option.replace('_', '-')} {quoted(unused[0])} has no effect on "
                    f"{listed(dict.fromkeys(sources), 4)}. "
                    f"{_ONE_GRADE if is_second else _PURPOSES[option]}"
                )
