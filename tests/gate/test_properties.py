import random
from fractions import Fraction

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import outcomes, run_of

from pytest_evalgate import Policy, Run, Settings, decide
from pytest_evalgate.reports.json import decision_document

margins = st.integers(0, 30).map(lambda points: Fraction(points, 100))
modes = st.sampled_from(["widen", "warn", "block"])
policies = st.builds(
    Policy,
    correction=st.sampled_from(["tiered", "bonferroni"]),
    interval=st.sampled_from(["score", "bootstrap"]),
    defaults=st.builds(Settings, margin=margins, underpowered=modes),
    overall=st.none() | st.builds(Settings, margin=margins),
)
cluster_sizes = st.none() | st.integers(1, 6)
counts = st.tuples(st.integers(0, 300), st.integers(5, 60), st.integers(0, 8))


def noisy_run(seed, cluster_size, repeats, errors=0.0):
    rng = random.Random(seed)

    def sample():
        return "error" if rng.random() < errors else rng.random() < 0.7

    cases = {name: [[sample() for _ in range(repeats)] for _ in range(40)] for name in "ab"}
    return run_of(cluster_size, **cases)


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(rounded, value))
    return round(value, 6) if isinstance(value, float) else value


@pytest.mark.slow
@given(st.integers(), policies, cluster_sizes, st.integers(1, 3), st.integers(1, 3))
def test_the_order_of_cases_does_not_matter(seed, policy, cluster_size, repeats, other_repeats):
    runs = (
        noisy_run(seed, cluster_size, repeats),
        noisy_run(seed + 1, cluster_size, other_repeats, 0.03),
    )
    shuffled = [Run.of(random.Random(seed).sample(list(run), len(run)), run.header) for run in runs]
    expected, found = (decision_document(decide(*pair, policy)) for pair in (runs, shuffled))
    assert rounded(found) == rounded(expected)


@given(st.integers(), policies, cluster_sizes, st.integers(1, 3))
def test_a_run_against_itself_never_blocks(seed, policy, cluster_size, repeats):
    run = noisy_run(seed, cluster_size, repeats)
    decision = decide(run, run, policy)
    assert (decision.exit_code, decision.total.change, decision.total.p_value) == (0, 0, 1)


@pytest.mark.slow
@given(counts, policies, st.randoms(use_true_random=False))
def test_turning_passes_into_failures_never_lifts_a_block(counts, policy, rng):
    same, broken, fixed = counts
    before, after = outcomes(same + broken + fixed, broken=broken, fixed=fixed)
    baseline = run_of(a=before)
    assume(decide(baseline, run_of(a=after), policy).blocked)
    passing = [index for index, passed in enumerate(after) if passed]
    for index in [*passing[:2], *rng.sample(passing, min(3, len(passing)))]:
        after[index] = False
        assert decide(baseline, run_of(a=after), policy).blocked


@pytest.mark.slow
@given(counts, margins, margins, st.sampled_from(["widen", "block"]))
def test_a_tighter_margin_never_lifts_a_block(counts, one, other, mode):
    same, broken, fixed = counts
    runs = [run_of(a=side) for side in outcomes(same + broken + fixed, broken=broken, fixed=fixed)]
    tight, loose = (
        decide(*runs, Policy(defaults=Settings(margin=margin, underpowered=mode))).exit_code
        for margin in sorted((one, other))
    )
    assert tight >= loose
