"""The results of one sample's calls to the system: kept when they are made, or given back."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..files import limits
from ..files.names import storable
from ..files.secrets import masked
from .messages import NO_STORED_ANSWER, StoredAnswers

# A stored run has one line for each sample, and a longer line could not be read again.
MOST_CHARACTERS = limits.LINE_CHARACTERS // 4


class NoStoredAnswer(BaseException):
    """The eval asked for more answers than are stored. `except Exception` must not hide that."""


@dataclass
class Call:
    digest: str  # of its arguments
    awaited: bool = False
    text: str | None = None  # its result as JSON, once it has returned
    masked: bool = False


def digest_of(arguments: Sequence[object], keywords: Mapping[str, object]) -> str:
    """It tells a sample's calls apart. Objects such as clients have no stable form, and no say."""
    try:
        text = json.dumps([arguments, keywords], default=lambda _: None, sort_keys=True)
    except (TypeError, ValueError, RuntimeError):
        return ""
    return hashlib.sha256(text.encode()).hexdigest()[:8]


class AnswerLog:
    def __init__(self) -> None:
        self._calls: list[Call] = []
        self._characters = 0

    def begin(self, digest: str) -> Call:
        """Calls are kept in the order in which they began, whenever they end."""
        self._calls.append(call := Call(digest))
        return call

    def keep(self, call: Call, result: object) -> object:
        """Store the result, and return it as a later regrading will see it."""
        try:
            text = json.dumps(result, ensure_ascii=False, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise TypeError(
                f"evalgate.answer stores its result as JSON, and can't store this one ({error}). "
                "Return text, numbers, lists and dicts, as from `response.model_dump()`."
            ) from None
        if self._characters + len(text) > MOST_CHARACTERS:
            raise ValueError(
                f"evalgate.answer stores at most {MOST_CHARACTERS:,} characters for a sample. "
                "Return only what the grader needs."
            )
        self._characters += len(text)
        safe = storable(masked(text))
        # Masked text may no longer be JSON. It is only ever shown, so it is kept as one string.
        call.text, call.masked = (text, False) if safe == text else (json.dumps(safe), True)
        restored = json.loads(text)  # JSON turns a tuple into a list, and a key into text.
        return result if restored == result else restored

    def detail(self) -> dict[str, Any]:
        calls = [call for call in self._calls if call.text is not None]
        return {
            "answers": [json.loads(call.text or "") for call in calls],
            "answer_calls": [(call.digest, call.awaited) for call in calls],
            "answers_masked": any(call.masked for call in calls),
        }


class Replay:
    def __init__(self, stored: StoredAnswers) -> None:
        self._unused = [
            Call(digest, awaited, json.dumps(answer))
            for answer, (digest, awaited) in zip(stored["answers"], stored["calls"], strict=True)
        ]

    def take(self, digest: str) -> tuple[object, bool]:
        """An answer, and whether it was awaited: that for the same arguments, or else the next.

        Calls that overlap begin in another order when none of them has to wait.
        """
        if not self._unused:
            raise NoStoredAnswer(NO_STORED_ANSWER)
        call = next((call for call in self._unused if call.digest == digest), self._unused[0])
        self._unused.remove(call)
        return json.loads(call.text or ""), call.awaited
