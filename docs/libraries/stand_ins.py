"""A bot and a judge that need no model, so that the examples run offline. Use your own.

BOT=confused makes the bot answer wrongly. DOWN=bot or DOWN=judge makes that one unreachable.
"""

import os

QUESTIONS = [
    {"id": f"order-{n}", "question": f"What do {n} mugs cost?", "expected": f"${8 * n}"}
    for n in range(1, 13)
]


def bot(question: str) -> str:
    _connect("bot")
    mugs = int(question.split()[2])
    return "We sell tea." if os.environ.get("BOT") == "confused" else f"They cost ${8 * mugs}."


def judge(text: str) -> float:
    """A score from 0 to 1 for a text that holds the bot's answer."""
    _connect("judge")
    return 0.9 if "They cost $" in text else 0.1


def _connect(service: str) -> None:
    if os.environ.get("DOWN") == service:
        raise ConnectionError(f"503 from the {service}")
