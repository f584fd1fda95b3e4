"""Reading pytest's configuration into the runner's plain record of options."""

import pytest

from ..runner.options import Options
from . import asks_for_verdict

_PREFIX = "evalgate_"


def options_of(config: pytest.Config) -> Options:
    option, here = config.option, config.invocation_params.dir
    group, splits = config.getoption("group", None), config.getoption("splits", None)
    outputs = (config.getoption("xmlpath", None), option.basetemp)
    ours = {
        name.removeprefix(_PREFIX): value
        for name, value in vars(option).items()
        if name.startswith(_PREFIX) and name.removeprefix(_PREFIX) in Options.__annotations__
    }
    return Options(
        **ours,
        root=config.rootpath,
        here=here,
        asks_for_verdict=asks_for_verdict(config),
        shard=(group, splits) if isinstance(group, int) and isinstance(splits, int) else None,
        names_paths=config.args_source == pytest.Config.ArgsSource.ARGS,
        other_outputs=[here / path for path in outputs if path],
        runs_tests=not (option.collectonly or option.setuponly or option.setupplan),
        runs_after_collection_errors=option.continue_on_collection_errors,
        verbose=config.get_verbosity() > 0,
    )
