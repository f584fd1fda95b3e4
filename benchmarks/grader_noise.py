"""How often `evalgate noise`'s intervals hold a simulated system's and judge's true flip rates.

python benchmarks/grader_noise.py [--runs N]
"""

import argparse
from itertools import product

import numpy as np
from calibration_figures import Figure, at_least

from pytest_evalgate.stats.values import Values
from pytest_evalgate.stats.variance import GraderSplit, grader_split

# The system's flip rate, and the chance that the judge gets one grade wrong.
TRUTHS = ((0.0, 0.02), (0.02, 0.005), (0.076, 0.02), (0.2, 0.1))
# Cases, the cases in a cluster, answers to each case, and gradings of each answer.
SIZES = ((20, 1, 2, 2), (120, 1, 3, 3), (1000, 1, 2, 2), (200, 5, 3, 2))


def coverage(
    truth: tuple[float, float], size: tuple[int, int, int, int], runs: int, seed: int
) -> list[Figure]:
    (flips, slip), (cases, together, answers, gradings) = truth, size
    random, case_of = np.random.default_rng(seed), np.repeat(np.arange(cases), answers)
    grader = 2 * slip * (1 - slip)
    expected = grader, flips * (1 - 2 * grader), flips
    covered = np.zeros(len(expected), dtype=int)
    for _ in range(runs):
        # An unsure cluster is right half of the time, and all its cases give the same answer.
        unsure = random.random((cases // together, 1)) < 2 * flips
        right = ~unsure | (random.random((len(unsure), answers)) < 0.5)
        slips = random.random((cases * answers, gradings)) < slip
        grades = np.repeat(right, together, axis=0).reshape(-1, 1) ^ slips
        values = Values.of_matrix(grades.astype(float))
        split = grader_split(values, case_of, case_of // together, 0.95, is_check=True)
        covered += [
            bool(part and part.interval.low <= value <= part.interval.high)
            for part, value in zip(split or (), expected, strict=True)
        ]
    name = f"{cases} cases by {together}, {answers}x{gradings}; flips {flips:g}, slips {slip:g}"
    counts = zip(GraderSplit._fields, covered.tolist(), strict=True)
    return [at_least(f"{name}: {part}", count, runs, 0.95) for part, count in counts]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=2000, help="for each cell (default: 2000)")
    runs, cells = parser.parse_args().runs, enumerate(product(TRUTHS, SIZES))
    figures = [figure for seed, cell in cells for figure in coverage(*cell, runs, seed)]
    print(*figures, sep="\n")
    return int(not all(figure.met for figure in figures))


if __name__ == "__main__":
    raise SystemExit(main())
