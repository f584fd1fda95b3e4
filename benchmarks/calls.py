"""Model calls under --evalgate-early-stop, and how often its verdict isn't the full run's.

python benchmarks/calls.py [--runs N] [--only TABLE] [FOLDER]

FOLDER has real outcomes: subfolders of CSV tables, each table one system's results.
"""

import argparse
import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from call_suites import BetaSuite, Trial, gate_blocks, in_last, in_stable_cases, real_pairs

from pytest_evalgate.gate.scope import Scope
from pytest_evalgate.policy.model import Policy, Settings
from pytest_evalgate.sampling.sampler import Sampler

REFERENCE_CALLS = 1600
WRONG_ANSWER_DELAY = 30  # a wrong answer takes this many times as long as a right one
# With the reference's rule: a significant drop beyond the margin blocks, whatever the power.
REFERENCE = BetaSuite((REFERENCE_CALLS,), 1, policy=Policy(defaults=Settings(underpowered="block")))
# For each number of baseline repeats, about the fewest cases that block as often as the reference.
MATCHED = [BetaSuite((n,), k) for n, k in ((1600, 1), (1075, 5), (950, 20), (940, 100))]
MAIN = MATCHED[2]
SMALL = BetaSuite((20, 30, 40, 60, 80, 100, 120, 50), 1)
UNTUNED = {
    "only in cases that always passed": replace(MAIN, regression=in_stable_cases),
    "only in 10 of 95 clusters": replace(MAIN, regression=in_last(10 / 95), cluster_size=10),
    "only in 1 of 5 modules": replace(MAIN, regression=in_last(1 / 5), modules=5),
    "wrong answers late, 8 workers": replace(MAIN, workers=8),
    "wrong answers late, 50 at once": replace(MAIN, workers=50),
    "all of 4 categories of 500": BetaSuite((500,) * 4, 5, struck_categories=4),
    "a pool of 4 categories of 250": BetaSuite(
        (250,) * 4, 5, struck_categories=4, policy=Policy(overall=Settings())
    ),
    "300 cases, 3 repeats a side": BetaSuite((300,), 3, 3),
    "non_inferiority, 1,600 cases": replace(
        MATCHED[0], policy=Policy(defaults=Settings(rule="non_inferiority"))
    ),
}


class Replay(NamedTuple):
    calls: float
    planned: float
    full_run_blocks: float
    differs: float


def full_run_blocks(trial: Trial) -> bool:
    return gate_blocks(trial.baseline, trial.candidate, trial.policy)


def replay(trial: Trial, random: np.random.Generator, blocks: bool | None = None) -> Replay:
    """Run the candidate as the plugin would, in a new order."""
    seed = int(random.integers(2**32))
    sampler = Sampler(trial.baseline, trial.candidate, trial.policy, Scope(), seed)
    samples = list(trial.candidate)
    running: list[tuple[int, int]] = []
    calls = now = 0
    for row in sampler.schedule(trial.modules):
        if len(running) == trial.workers:
            now, finished = heapq.heappop(running)
            sampler.record(samples[finished])
        if sampler.wanted(row):
            calls += 1
            duration = 1 if samples[row].outcome == "pass" else WRONG_ANSWER_DELAY
            heapq.heappush(running, (now + duration, row))
    for _, finished in running:
        sampler.record(samples[finished])
    blocks = full_run_blocks(trial) if blocks is None else blocks
    # Where every sample ran, the gate judges the run as any other.
    return Replay(calls, len(samples), blocks, calls < len(samples) and sampler.blocked != blocks)


def mean(replays: Iterable[Replay]) -> Replay:
    return Replay(*np.mean(list(replays), axis=0))


def simulate(suite: BetaSuite, drop: float, runs: int) -> Replay:
    random = np.random.default_rng(round(drop * 1000))
    return mean(replay(suite.trial(drop, random), random) for _ in range(runs))


def block_rate(suite: BetaSuite, drop: float, runs: int) -> float:
    random = np.random.default_rng(round(drop * 1000))
    return sum(full_run_blocks(suite.trial(drop, random)) for _ in range(runs)) / runs


def calls_table(runs: int) -> Iterator[str]:
    yield "| cases | baseline repeats | blocks at 0 | at 3 points | calls at 0 | at 10 points |"
    healthy, at_three = (block_rate(REFERENCE, drop, runs) for drop in (0, 0.03))
    yield f"| 1,600, the reference | 1 | {healthy:.1%} | {at_three:.1%} | 1,600 | 1,600 |"
    for suite in MATCHED:
        fine, bad = simulate(suite, 0, runs), simulate(suite, 0.1, runs)
        saved = (f"{r.calls:,.0f} ({REFERENCE_CALLS / r.calls:.2f}x)" for r in (fine, bad))
        yield _row(
            f"{suite.sizes[0]:,}",
            suite.baseline_repeats,
            f"{fine.full_run_blocks:.1%}",
            f"{block_rate(suite, 0.03, runs):.1%}",
            *saved,
        )


def agreement_table(runs: int) -> Iterator[str]:
    yield "| true drop, points | full run blocks | verdict differs | calls |"
    for points in (0, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9, 10):
        found = simulate(MAIN, points / 100, runs)
        yield _row(
            points, f"{found.full_run_blocks:.1%}", f"{found.differs:.2%}", f"{found.calls:.0f}"
        )


def untuned_table(runs: int) -> Iterator[str]:
    yield "| regression | true drop, points | full run blocks | verdict differs | saving |"
    drops = dict.fromkeys(UNTUNED, (0, 2, 3, 10))
    drops["only in 10 of 95 clusters"] = (0, 3, 6, 10)
    drops["300 cases, 3 repeats a side"] = (0, 3, 4, 10)
    drops["non_inferiority, 1,600 cases"] = (0, 1, 10)
    suites = {**UNTUNED, "1 of 8 categories of 20 to 120": SMALL}
    for name, suite in suites.items():
        for points in drops.get(name, (0, 20, 50)):
            found = simulate(suite, points / 100, runs // 4)
            yield _row(name, points, f"{found.full_run_blocks:.1%}", *_verdict_and_saving(found))


def edge_table(runs: int) -> Iterator[str]:
    """The hardest outcomes that there are: one answer more or less changes the verdict."""
    yield "| suite | wrongly blocked | wrongly passed |"
    suites = {"950 cases, 20 baseline repeats": MAIN, "60 cases": BetaSuite((60,), 1)}
    suites["400 cases in 40 clusters"] = BetaSuite((400,), 1, cluster_size=10)
    suites["950 cases, wrong answers late, 50 at once"] = replace(MAIN, workers=50)
    suites["8 categories of 20 to 120, all falling"] = replace(SMALL, struck_categories=8)
    for name, suite in suites.items():
        random = np.random.default_rng(0)
        edges = [edge for seed in range(runs // 40 + 1) if (edge := _edge(suite, seed))]
        sides = (
            mean(replay(edge[blocks], random, blocks) for edge in edges for _ in range(40))
            for blocks in (False, True)
        )
        yield _row(name, *(f"{side.differs:.2%}" for side in sides))


def _edge(suite: BetaSuite, seed: int) -> tuple[Trial, Trial] | None:
    def trial(drop: float) -> Trial:
        return suite.trial(drop, np.random.default_rng(seed))

    low, high = 0.0, 0.6
    if full_run_blocks(trial(low)) or not full_run_blocks(trial(high)):
        return None
    for _ in range(14):
        middle = (low + high) / 2
        low, high = (low, middle) if full_run_blocks(trial(middle)) else (middle, high)
    return trial(low), trial(high)


def real_table(runs: int, folder: Path) -> Iterator[str]:
    yield "| outcomes | full run | pairs | orders of each | worst pair | verdict differs | saving |"
    found: dict[tuple[str, bool], list[Replay]] = {}
    orders, random = max(1, runs // 20), np.random.default_rng(0)
    for name, trial in real_pairs(folder):
        blocks = full_run_blocks(trial)
        pair = mean(replay(trial, random, blocks) for _ in range(orders))
        found.setdefault((name, blocks), []).append(pair)
    for (name, blocks), pairs in sorted(found.items()):
        worst = f"{max(pair.differs for pair in pairs):.1%}"
        verdict = "blocks" if blocks else "passes"
        yield _row(name, verdict, len(pairs), orders, worst, *_verdict_and_saving(mean(pairs)))


def _verdict_and_saving(found: Replay) -> tuple[str, str]:
    return f"{found.differs:.2%}", f"{found.planned / found.calls:.1f}x"


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def main(arguments: Sequence[str] | None = None) -> None:
    tables: dict[str, Callable[[int], Iterator[str]]] = {
        "calls": calls_table,
        "agreement": agreement_table,
        "untuned": untuned_table,
        "edge": edge_table,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, help="real outcomes to replay")
    parser.add_argument("--runs", type=int, default=2000, help="for each simulated figure")
    parser.add_argument("--only", choices=[*tables, "real"], action="append", help="repeatable")
    options = parser.parse_args(arguments)
    if options.folder:
        tables["real"] = lambda runs: real_table(runs, options.folder)
    elif "real" in (options.only or ()):
        parser.error("the table `real` needs a folder")
    for name in options.only or tables:
        rows = tables[name](max(options.runs, 4))
        header = next(rows)
        print(f"\n## {name}\n\n{header}\n{'|---' * (header.count('|') - 1)}|", flush=True)
        for row in rows:
            print(row, flush=True)


if __name__ == "__main__":
    main()
