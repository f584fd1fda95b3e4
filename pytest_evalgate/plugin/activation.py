"""Which parts of the plugin a process gets.

The process that runs tests only observes them. It asks the coordinator what to run and tells it
each result: by a plain call in a serial run, and over a channel from an xdist worker.
"""

import gc

import pytest

from ..errors import InputError
from . import written_files
from .collection import Collection
from .early_stop import EarlyStopping
from .garbage import long_lived
from .link import Link, join_controller
from .observation import Observation
from .parametrization import Parametrization


@long_lived()
def activate(config: pytest.Config) -> None:
    config.add_cleanup(gc.unfreeze)
    link = join_controller(config) if hasattr(config, "workerinput") else _start_controller(config)
    for part in (Parametrization(config), Collection(link), Observation(link)):
        config.pluginmanager.register(part)
    if config.option.evalgate_early_stop:
        config.pluginmanager.register(EarlyStopping(link))
    written_files.watch(config, link)


def _start_controller(config: pytest.Config) -> Link:
    from ..runner.coordinator import Coordinator
    from ..runner.job import Job
    from .controller import Controller, usage_error

    try:
        coordinator = Coordinator(Job.of(config))
    except InputError as error:
        raise usage_error(error) from None
    if coordinator.job.stops_early and config.getoption("maxschedchunk", 0) is None:
        # xdist hands out long stretches by default, and only a finished start can be judged.
        config.option.maxschedchunk = 1
    if paths := coordinator.job.paths:
        config.args, config.args_source = list(map(str, paths)), pytest.Config.ArgsSource.ARGS
    config.pluginmanager.register(Controller(config, coordinator), "evalgate-controller")
    return coordinator.answer
