"""The parts of promptfoo's results that are read."""

import re
from typing import Any

import msgspec

_URL_SECRETS = re.compile(r"(?<=://)[^/@]*@|\?.*")


def public_id(provider_id: str) -> str:
    """A provider's id without the password or the query that a URL may hold."""
    return _URL_SECRETS.sub("", provider_id[:500])


class Provider(msgspec.Struct):
    id: str = ""
    label: str | None = None

    @property
    def name(self) -> str:
        return self.label or public_id(self.id)


class Prompt(msgspec.Struct):
    raw: str = ""
    label: str = ""
    display: str = ""  # Older releases have this in place of the label.

    @property
    def title(self) -> str:
        return self.label or self.display


class Test(msgspec.Struct, rename="camel"):
    description: Any = None
    vars: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    assertions: list[dict[str, Any]] | None = msgspec.field(default=None, name="assert")
    threshold: float | None = None
    options: dict[str, Any] | None = None
    provider_output: Any = None
    # A test may be limited to some of the config's prompts and providers.
    prompts: Any = None
    providers: Any = None


class Usage(msgspec.Struct):
    total: float | None = None
    cached: float | None = None


class Response(msgspec.Struct, rename="camel"):
    output: Any = None
    token_usage: Usage | None = None


class Check(msgspec.Struct, rename="camel"):
    """The result of an assertion, of a set of them, or of a whole test."""

    passed: bool = msgspec.field(default=False, name="pass")
    score: float | None = None
    reason: Any = None
    assertion: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    tokens_used: Usage | None = None
    component_results: "list[Check | None] | None" = None


class Result(msgspec.Struct, rename="camel"):
    success: bool
    provider: Provider
    prompt: Prompt
    test_case: Test = msgspec.field(default_factory=Test)
    vars: dict[str, Any] | None = None
    prompt_idx: int | None = None  # Older releases number neither prompts nor tests.
    test_idx: int | None = None
    failure_reason: int | None = None
    error: str | None = None
    score: float | None = None
    named_scores: dict[str, float | None] | None = None
    response: Response | None = None
    grading_result: Check | None = None
    latency_ms: float | None = None
    cost: float | None = None

    @property
    def metadata(self) -> dict[str, Any]:
        return self.test_case.metadata or {}
