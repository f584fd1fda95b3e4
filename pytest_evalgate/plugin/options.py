"""Reading pytest's configuration into the runner's plain record of options."""

import argparse

import pytest

from ..reports.formats import remove_old_reports
from ..runner.options import Options
from ..runner.stale_outputs import cut_off_saved_run
from ..store.latest import note_start
from ..store.log import Log
from . import asks_for_verdict

_PREFIX = "evalgate_"


def invalidate_outputs(config: pytest.Config, option: argparse.Namespace) -> None:
    """Make sure that nothing can take the last run's output for this one's."""
    root, here = config.rootpath, config.invocation_params.dir
    remove_old_reports(here / name for name in option.evalgate_report)
    save, policy, *inputs = (
        here / name if (name := getattr(option, _PREFIX + key)) else None
        for key in ("save", "policy", "baseline", "regrade")
    )
    if save:
        cut_off_saved_run(save, inputs, root, policy)
    if _runs_tests(option):
        note_start(Log.under(root))


def _runs_tests(option: argparse.Namespace) -> bool:
    return not (option.collectonly or option.setuponly or option.setupplan)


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
        asks_for_verdict=asks_for_verdict(option),
        shard=(group, splits) if isinstance(group, int) and isinstance(splits, int) else None,
        names_paths=config.args_source == pytest.Config.ArgsSource.ARGS,
        other_outputs=[here / path for path in outputs if path],
        runs_tests=_runs_tests(option),
        runs_after_collection_errors=option.continue_on_collection_errors,
        has_workers=config.getoption("dist", "no") != "no" and bool(config.getoption("tx", None)),
        verbose=config.get_verbosity() > 0,
    )
