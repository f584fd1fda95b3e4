"""evalgate rank"""

import argparse

from ..analysis.ranking import rank_variants
from ..reports.formats import check_report_paths
from ..reports.rank import rank_lines
from ..reports.study import STUDY_FORMATS, write_study
from . import console
from .inputs import RUN_HELP, Inputs, add_input_arguments, add_report_argument
from .progress import progress
from .study import take_metric

EXAMPLE = "evalgate rank evalgate-baseline.jsonl prompt-*.jsonl --metric helpfulness"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", metavar="BASELINE", help=RUN_HELP)
    parser.add_argument(
        "variants", metavar="VARIANT", nargs="+", help="a run of each variant that was tried"
    )
    add_input_arguments(parser)
    add_report_argument(parser, STUDY_FORMATS)


def run(arguments: argparse.Namespace) -> int:
    inputs = Inputs(arguments)
    sources = [arguments.baseline, *arguments.variants]
    check_report_paths(arguments.report, inputs.files(sources), STUDY_FORMATS)
    metric = take_metric(inputs)
    baseline, variants = inputs.baseline_and_variants(arguments.baseline, arguments.variants)
    inputs.check_categories([baseline, *variants])
    ranking = rank_variants(baseline, variants, inputs.policy, metric, progress=progress)
    console.show(rank_lines(ranking, console.width()))
    write_study("rank", ranking, arguments.report)
    return 0
