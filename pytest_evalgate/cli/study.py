"""What the commands `noise`, `plan` and `rank` share."""

from ..files.names import keyword
from .inputs import Inputs


def take_metric(inputs: Inputs) -> str:
    """The policy's metric that --metric names, which the files' readers then never see.

    It is empty where the option names the column that holds a grade instead.
    """
    arguments, metrics = inputs.arguments, {keyword(name): name for name in inputs.policy.metrics}
    if len(arguments.metric or ()) != 1 or arguments.threshold is not None:
        return ""
    if name := metrics.get(keyword(arguments.metric[0]), ""):
        arguments.metric = None
    return name
