"""The prompt under test: it pulls one field out of a customer's message."""

import os

EXAMPLES = {
    "order_number": [
        ("I was charged twice for order 10482.", "10482"),
        ("Has 66301 shipped? It has been 9 days.", "66301"),
        ("The 6 mugs in #29735 are chipped.", "29735"),
    ],
    "city": [
        ("Ship it to my flat in Vienna, please.", "Vienna"),
        ("Does the Boston store take returns?", "Boston"),
        ("My parcel has sat in New Delhi since June.", "New Delhi"),
    ],
    "product": [
        ("The zip on my backpack is stuck.", "backpack"),
        ("How do I clean the blender after use?", "blender"),
        ("The scarf is not what I expected.", "scarf"),
    ],
}

# `short` is the bad change: it saves tokens by keeping only the first worked example.
EXAMPLES_SHOWN = {"current": 3, "short": 1}

VERSION = os.environ.get("CHAT_PROMPT", "current")
if VERSION not in EXAMPLES_SHOWN:
    raise ValueError(f"CHAT_PROMPT is {VERSION!r}; use one of: {', '.join(EXAMPLES_SHOWN)}")


def extraction_prompt(field: str, message: str) -> list[dict[str, str]]:
    name = field.replace("_", " ")
    instruction = f"Extract the {name} from the customer's message. Reply with the {name} only."
    turns = [{"role": "system", "content": instruction}]
    for example, answer in EXAMPLES[field][: EXAMPLES_SHOWN[VERSION]]:
        turns += [{"role": "user", "content": example}, {"role": "assistant", "content": answer}]
    return [*turns, {"role": "user", "content": message}]
