"""Which of a table's columns holds what."""

from collections.abc import Collection, Sequence

from ..files.names import keyword
from .choices import Choices

DEFAULT_CATEGORY = "default"
# Where a table has several of a role's names, the earliest here is used.
_NAMES: dict[str, tuple[str, ...]] = {
    "case_id": ("case_id", "caseid", "item_id", "itemid", "id", "example_id"),
    "passed": ("passed", "grade", "verdict", "reward"),
    "category": ("category",),
    "cluster": ("cluster", "cluster_id", "clusterid"),
    "sample": ("sample", "sample_idx", "sampleidx", "trial"),
    "split": ("split",),
    "run_id": ("run_id", "runid"),
    "input": ("input", "user_input"),
    "output": ("output", "response"),
    "message": ("message",),
    "error": ("error",),
}
TEXT_ROLES = ("input", "output", "message", "error")
_USUAL_NUMBERS = ("cost", "latency", "tokens", "score")


def compound_id(parts: Sequence[str]) -> str:
    return "/".join(parts) if any(parts) else ""


class Layout:
    """Columns can appear at any row of a JSON table, so each block's names are shown to it."""

    def __init__(self, choices: Choices) -> None:
        self.id_fields = list(map(keyword, choices.names("id_field")))
        self.names = dict(_NAMES)
        if self.id_fields:
            self.names["case_id"] = ()
        if choices.threshold is not None:
            self.names["passed"] = ("passed", "grade", "verdict", "score", "reward")
        if metrics := choices.names("metric"):
            self.names["passed"] = tuple(map(keyword, metrics))
        if choices.category_field is not None:
            self.names["category"] = (keyword(choices.category_field),)
        named = {*self.id_fields, *self.names["passed"], *self.names["category"]}
        for role in ("sample", "run_id"):
            self.names[role] = tuple(name for name in _NAMES[role] if name not in named)
        self.known = {*_USUAL_NUMBERS, *self.id_fields}.union(*self.names.values())
        self.columns: dict[str, str] = {}  # for each role that the table has
        self.seen: dict[str, None] = {}  # every column's name, in order of appearance
        self.is_langsmith = self.is_tau_bench = False

    def see(self, names: Collection[str]) -> None:
        self.seen |= dict.fromkeys(names)
        if "case_id" not in self.columns and "example_id" in names:
            self.is_langsmith = any(n.startswith(("inputs.", "feedback.")) for n in names)
            if self.is_langsmith and not self.id_fields:
                # Its `id` is the traced run's, which is new each time.
                self.names["case_id"] = ("case_id", "example_id")
        # In an export from LangSmith's site, `id` is the example's.
        self.is_langsmith |= {"id", "inputs", "reference_outputs", "outputs"} <= set(names)
        self.is_tau_bench |= {"task_id", "trial", "reward", "info"} <= set(names)
        for role, spellings in self.names.items():
            if found := [name for name in spellings if name in names]:
                self.columns.setdefault(role, found[0])

    @property
    def has_ids(self) -> bool:
        return "case_id" in self.columns or any(name in self.seen for name in self.id_fields)

    @property
    def id_columns(self) -> list[str]:
        return self.id_fields or [self.columns["case_id"]]

    def role_of(self, name: str) -> str:
        """What a column holds, if that keeps it from being a metric."""
        if name in self.id_fields:
            return "case_id"
        roles = (role for role, column in self.columns.items() if column == name)
        return next((role for role in roles if role not in ("passed", "error")), "")
