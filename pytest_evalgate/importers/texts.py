"""The text that importers keep. Secrets are masked first, or cutting could leave half of one."""

import json
from collections.abc import Callable

from ..errors import quoted
from ..files import limits
from ..files.names import storable
from ..files.secrets import masked


def kept_text(value: object, mask: Callable[[str], str] = masked) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return storable(mask(text)[: limits.RECORDED_CHARACTERS])


def shown(value: object, limit: int = 80) -> str:
    """A value from a file, as a message quotes it."""
    if isinstance(value, str):
        return quoted(masked(value), limit)
    text = masked(repr(value))
    return text if len(text) <= limit else text[: limit - 3] + "..."
