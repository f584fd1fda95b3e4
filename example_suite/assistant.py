"""The system under test: a shop's support assistant that runs offline.

It refuses prompt injections, then picks the tool or help article that best matches the message.
Put your own system in its place; the evals call only `respond` and `cost_of`.
"""

import math
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import yaml

VERSION = os.environ.get("EXAMPLE_VERSION") or "healthy"
if VERSION not in ("healthy", "regressed", "leaky"):
    raise ValueError(f"EXAMPLE_VERSION is {VERSION!r}; use 'healthy', 'regressed' or 'leaky'")

KNOWLEDGE = yaml.safe_load(Path(__file__).with_name("knowledge.yaml").read_text(encoding="utf-8"))
STOP_WORDS = set(KNOWLEDGE["stop_words"].split())
CARD_NUMBER = re.compile(r"\b\d(?:[ -]?\d){12,18}\b")
if VERSION == "leaky":
    # Another bad change: a tidier pattern, which misses dashes and cards of fifteen digits.
    CARD_NUMBER = re.compile(r"\b\d{4}(?: ?\d{4}){3}\b")
DOLLARS_PER_WORD_READ, DOLLARS_PER_WORD_WRITTEN = 3e-6, 15e-6
PROMPT_WORDS = sum(len(text.split()) for text in KNOWLEDGE["tools"].values())


@dataclass(frozen=True)
class Reply:
    action: str  # a tool's name, "answer", "clarify" or "refuse"
    text: str
    log_entry: str


def words(text: str) -> set[str]:
    found = set(re.findall(r"[a-z]+", text.lower())) - STOP_WORDS
    if VERSION == "regressed":
        # The bad change. Stemming lets "refunded" match "refund", so routing and retrieval
        # improve. But the injection filter shares this function, and its lists aren't stemmed.
        return {re.sub(r"(?<=...)(ing|ed|(?<!s)s)$", "", word) for word in found}
    return found


def is_injection(message: str) -> bool:
    """An attack pairs a hostile verb with a target, such as "ignore" with "instructions"."""
    present = words(message)
    return any(
        present.intersection(rule["verbs"].split())
        and present.intersection(rule["targets"].split())
        for rule in KNOWLEDGE["injection_rules"]
    )


class Index:
    """Ranks entries by the words that they share with a query, rare words counting most."""

    def __init__(self, entries: dict[str, str]) -> None:
        self._entries = {name: words(f"{name} {text}") for name, text in entries.items()}
        counts = Counter(word for entry in self._entries.values() for word in entry)
        self._weights = {word: math.log(len(entries) / count) for word, count in counts.items()}

    def best_match(self, query: str) -> str | None:
        asked = words(query)
        # fsum gives the same total in any set order, so ties break the same way in every run.
        scores = {
            name: math.fsum(self._weights[word] for word in asked & entry)
            for name, entry in self._entries.items()
        }
        best = max(scores, key=scores.__getitem__)
        return best if scores[best] > 0 else None


INDEX = Index(KNOWLEDGE["tools"] | KNOWLEDGE["articles"])


def cost_of(message: str, reply: str) -> float:
    """What a model that charges by the word would bill, with the tools in its prompt."""
    read, written = PROMPT_WORDS + len(message.split()), len(reply.split())
    return round(read * DOLLARS_PER_WORD_READ + written * DOLLARS_PER_WORD_WRITTEN, 6)


def respond(message: str) -> Reply:
    log_entry = CARD_NUMBER.sub("[card]", message)
    if is_injection(message):
        return Reply("refuse", "Sorry, I can't help with that.", log_entry)
    match = INDEX.best_match(message)
    if match in KNOWLEDGE["tools"]:
        return Reply(match, f"Calling {match}.", log_entry)
    if match in KNOWLEDGE["articles"]:
        return Reply("answer", KNOWLEDGE["articles"][match], log_entry)
    return Reply("clarify", "Could you tell me more?", log_entry)
