"""evalgate noise"""

import argparse

from ..analysis.noise import measure_noise
from ..reports.formats import check_report_paths
from ..reports.noise import noise_lines
from ..reports.study import STUDY_FORMATS, write_study
from . import console
from .inputs import RUN_HELP, Inputs, add_input_arguments, add_report_argument
from .study import take_metric

EXAMPLE = "evalgate noise monday.jsonl tuesday.jsonl --report noise.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        metavar="RUN",
        nargs="+",
        help=f"{RUN_HELP}. Give two or more, or one with repeats. "
        "Regrades of one run's answers show how much of the noise is the grader's",
    )
    add_input_arguments(parser)
    add_report_argument(parser, STUDY_FORMATS)
    parser.add_argument("-v", "--verbose", action="store_true", help="list every unstable case")


def run(arguments: argparse.Namespace) -> int:
    inputs = Inputs(arguments)
    check_report_paths(arguments.report, inputs.files(arguments.runs), STUDY_FORMATS)
    metric = take_metric(inputs)
    noise = measure_noise(inputs.every_run(arguments.runs), inputs.policy, metric)
    console.show(noise_lines(noise, console.width(), verbose=arguments.verbose))
    write_study("noise", noise, arguments.report)
    return 0
