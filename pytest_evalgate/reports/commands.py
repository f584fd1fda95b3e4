"""The commands that advice names. Someone who compares files is never told to run pytest."""

import shlex

from ..gate.decision import Decision


def compares_files(decision: Decision) -> bool:
    return decision.candidate.purpose == "imported"


def option(decision: Decision, name: str) -> str:
    return decision.scope.option_prefix + name


def accept(decision: Decision, *names: str) -> str:
    return " ".join(f"{option(decision, 'accept')} {shlex.quote(name)}" for name in names)


def store(decision: Decision, *flags: str) -> str:
    """The command that puts the candidate's answers in the baseline."""
    if compares_files(decision):
        return " ".join(["evalgate promote", *(f"--{flag}" for flag in flags), "RUN"])
    return " ".join(["pytest --evalgate-update", *(f"--evalgate-{flag}" for flag in flags)])


def fill_gaps(decision: Decision) -> str:
    """The sentence that says how to get the answers that errors kept back."""
    if compares_files(decision):
        return "Run those cases again, and compare the new file."
    return "Rerun with --evalgate-resume to pay only for those."
