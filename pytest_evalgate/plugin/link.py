"""The messages between a process that runs tests and the coordinator. All are plain JSON."""

import json
import os
import threading
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypedDict

import pytest

Topic = Literal["plan", "wanted", "record", "finished", "wrote"]
Link = Callable[[Topic, Any], Any]

NOT_NEEDED = "not needed: the gate stopped early"
_CHANNEL = "evalgate_channel"
_PATHS = "evalgate_paths"


class Case(NamedTuple):
    key: str
    fingerprint: str
    category: str
    cluster: str
    split: str
    nodeid: str
    rerun: str  # the argument that selects it from the folder where pytest was started
    step: int  # pytest-repeat makes an item for each of its steps
    steps: int


class Manifest(TypedDict):
    selected: list[Case]
    deselected: list[Case]
    fixture_groups: list[str]  # of the selected cases, where the run may stop early
    refusal: str  # why the suite can't be gated as it is
    collection_failed: bool


class Slot(NamedTuple):
    """One sample to take."""

    case: int  # its place in `Manifest.selected`
    sample: int


class Schedule(TypedDict):
    slots: list[Slot]  # where the run may stop early, in running order
    wrong_answer_types: dict[str, list[str]]  # by category


class Observed(TypedDict):
    slot: Slot
    outcome: Literal["pass", "fail", "error", "skip"]
    fatal: str  # why the whole run can't be judged
    detail: dict[str, Any]


def connect_worker(node: Any, answer: Link, paths: list[str]) -> None:
    """On the controller. A channel of our own needs no shared files, and lets a worker wait
    until its result is logged, so that a kill loses one sample at most."""
    channel = node.gateway.newchannel()
    channel.setcallback(lambda text: channel.send(json.dumps(answer(*json.loads(text)))))
    node.workerinput[_CHANNEL] = channel
    node.workerinput[_PATHS] = [os.path.relpath(path, node.config.rootpath) for path in paths]


def join_controller(config: pytest.Config) -> Link:
    workerinput = config.workerinput  # type: ignore[attr-defined]
    config.args = [str(config.rootpath / path) for path in workerinput[_PATHS]] or config.args
    channel, one_at_a_time = workerinput[_CHANNEL], threading.Lock()

    def ask(topic: Topic, content: Any) -> Any:
        with one_at_a_time:
            try:
                channel.send(json.dumps([topic, content]))
                return json.loads(channel.receive())
            except (OSError, EOFError):
                pytest.exit("evalgate: the controller has gone, so no answer could be kept")

    return ask
