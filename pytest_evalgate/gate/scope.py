"""What one invocation asks for, beyond the policy."""

from collections.abc import Collection
from dataclasses import dataclass

from ..errors import InputError, quoted, suggestion
from ..policy.model import matches

OVERALL = "overall"


@dataclass(frozen=True)
class Scope:
    only: tuple[str, ...] = ()  # names or patterns; none means every category
    accept: tuple[str, ...] = ()
    holdout: bool = False
    option_prefix: str = "--"  # how the caller spells these options, for advice

    def judges(self, category: str) -> bool:
        return not self.only or any(matches(pattern, category) for pattern in self.only)

    def accepts(self, category: str) -> bool:
        return any(matches(pattern, category) for pattern in self.accept)

    def check_categories(self, known: Collection[str]) -> None:
        wanted = [("judge", pattern, known) for pattern in self.only]
        wanted += [("accept", pattern, [*known, OVERALL]) for pattern in self.accept]
        for verb, pattern, choices in wanted:
            if not any(matches(pattern, category) for category in choices):
                hint = suggestion(pattern, sorted(choices))
                raise InputError(f"there is no category {quoted(pattern)} to {verb}. {hint}")
