"""What an error's text says about the exception behind it."""

import builtins
import re

_RAISED = re.compile(r"((?:[A-Za-z_][\w<>]*\.)*[A-Z]\w*)(?:: |:?$|\()", re.MULTILINE)
_OUTAGE = re.compile(
    r"^(?:HTTP )?(?:40[0-9]|429|5[0-2][0-9])\b|\b(?:status|code|HTTP|API)\W{1,3}[45]\d\d\b"
    r"|\bAPI (?:call )?error|rate.?limit|too many requests|overloaded|unreachable|unavailable"
    r"|timed out|exceeded timeout|connection error|fetch failed|socket hang up"
    r"|\bE(?:CONN[A-Z]+|TIMEDOUT|NOTFOUND|AI_AGAIN)\b",
    re.IGNORECASE,
)


def exception_name(text: str) -> str:
    """`openai.APIError` for "openai.APIError: no route", and nothing for a plain sentence."""
    return match[1] if (match := _RAISED.match(text[:300])) else ""


def error_types(name: str) -> tuple[str, ...]:
    """The exception and its bases. Only a built-in exception's bases are known from its name."""
    kind = getattr(builtins, name, None)
    bases = [base.__name__ for base in kind.__mro__[:-1]] if isinstance(kind, type) else []
    return tuple(dict.fromkeys((name.rpartition(".")[2], name, *bases))) if name else ()


def tells_of_outage(message: str) -> bool:
    """Whether the first line reads like a failed call. It serves where a tool gives no type."""
    return bool(_OUTAGE.search(message[:300].partition("\n")[0]))
