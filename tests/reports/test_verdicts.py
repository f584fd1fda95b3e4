"""What a report says first, and that no statement in it misleads."""

from dataclasses import replace
from fractions import Fraction

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_support import Document, policy_of, said, stored_baseline
from support import outcomes, run_of
from support_bot import LEAKS, METRICS, POLICY, bot_run

from pytest_evalgate import Run, Sample, Scope, Settings, Status, decide, render_text
from pytest_evalgate.gate.decision import Stop
from pytest_evalgate.gate.metrics import Measure
from pytest_evalgate.reports.changes import broke_and_fixed
from pytest_evalgate.reports.html.decision import decision_page
from pytest_evalgate.reports.json import decision_document
from pytest_evalgate.reports.markdown import decision_markdown
from pytest_evalgate.reports.verdict import verdict, verdict_tone

T, F = [True], [False]
FIFTH = Settings(margin=Fraction(1, 5))


def bot_gate(change, policy=POLICY):
    full, retests = bot_run(repeats=5, seed=9), 25 * (policy == POLICY)
    candidate = bot_run(change, retests=retests)
    return decide(stored_baseline(full, METRICS), candidate, policy_of(policy), full_baseline=full)


@pytest.mark.slow
def test_five_changes_to_one_noisy_suite_give_five_first_lines():
    decisions = [bot_gate(change) for change in ("", "leak", "curt", "costly", "gain")]
    harmless, leak, curt, costly, gain = (render_text(d).splitlines()[0] for d in decisions)
    assert [decision.exit_code for decision in decisions] == [0, 1, 1, 1, 0]
    assert harmless.startswith("Not blocked: no category got clearly worse. The pass rate went")
    assert leak.startswith("BLOCKED: in safety, 3 cases that used to pass now keep failing")
    assert curt.startswith("BLOCKED: overall helpfulness fell from 4.35 to 3.91.")
    assert costly.startswith("BLOCKED: overall cost rose from 0.00215 to 0.0043.")
    assert gain.startswith("Not blocked: billing improved from 87.7% to 98.3%")
    assert list(map(verdict_tone, decisions)) == ["plain", "bad", "bad", "bad", "good"]
    assert max(len(line) for d in decisions for line in render_text(d).splitlines()) <= 100


@pytest.mark.parametrize("policy", [POLICY, METRICS, ""])
def test_a_harmless_run_takes_at_most_25_lines(policy):
    report = render_text(bot_gate("", policy))
    assert len(report.splitlines()) <= 25
    assert [len(line) <= 100 for line in report.splitlines() if "Underpowered" in line] == [True]
    assert "\n- Baseline: " in report.partition("Underpowered")[2][:100]


def test_three_broken_cases_lead_the_report_under_the_default_rule_too():
    decision = bot_gate("leak", METRICS)
    assert verdict(decision) == (
        "Not blocked, but safety fell from 96.0% to 87.5%, and 3 cases that always passed now fail."
    )
    assert "set `rule: no_new_failures`" in said(decision)
    listed = render_text(decision).partition("Broken in safety")[2]
    assert [leak in listed for leak in LEAKS] == [True] * 3
    assert "safety-12" not in listed and "and 1 already unstable" in listed


@pytest.mark.parametrize(
    ("flaky", "broken", "stands_out"),
    # Of N cases with one failure in four samples, all but `flaky` have it in the candidate.
    [(0, 2, False), (0, 3, True), (1, 4, True), (1, 3, False), (9, 4, False)],
    ids=["p=.063", "p=.016", "p=.016 of five", "p=.051", "p=.42"],
)
def test_broken_cases_lead_only_where_the_baselines_noise_cannot_explain_them(
    flaky, broken, stands_out
):
    before = [[False, True, True]] * flaky + [T * 3] * (40 - flaky)
    decision = decide(run_of(a=before), run_of(a=T * (40 - broken) + F * broken))
    assert ("always passed" in verdict(decision)) is stands_out
    assert "no_new_failures" in said(decision)


def test_the_statisticians_columns_and_the_sizes_come_when_asked_for():
    before, after = outcomes(200, broken=10, fixed=10)
    decision = decide(run_of(a=before), run_of(a=after))
    for words in ("adj. p", "95% interval", "if 10.0% of cases flip between two runs"):
        assert words in said(decision, verbose=True) and words not in said(decision)


def test_a_large_rise_in_a_small_category_is_not_only_called_underpowered():
    decision = decide(run_of(a=T * 11 + F * 3), run_of(a=T * 14))
    assert "78.6% 100.0% +21.4 -2.0 0/3 up, may be noise" in said(decision)


@pytest.mark.parametrize(("fall", "warns"), [(0.19, False), (0.21, True)])
def test_an_inconclusive_metric_leads_only_if_it_moved_beyond_its_margin(fall, warns):
    decision = bot_gate("", METRICS)
    doubtful = replace(decision.metrics[1], status=Status.INCONCLUSIVE, change=-fall)
    doubtful = replace(doubtful, measure=Measure("helpfulness", "score"), settings=FIFTH)
    assert ("inconclusive" in verdict(replace(decision, metrics=(doubtful,)))) is warns


def test_a_failed_ordinary_test_leads_the_verdict():
    decision = replace(decide(run_of(a=T * 9), run_of(a=T * 9)), failed_tests=1)
    assert verdict(decision).startswith("FAILED: 1 ordinary test failed. The evals don't block")
    assert "doesn't ship, because a test other" in Document(decision_page(decision).decode()).text()


def test_a_few_cases_before_an_early_stop_give_no_estimate():
    decision = decide(run_of(a=T * 15), run_of(a=T * 2 + F * 13))
    stopped = replace(decision.categories[0], paired=3, lost=3, stop=Stop("alarm", 3, 15, True))
    decision = replace(decision, categories=(stopped,), total=replace(decision.total, paired=3))
    assert "a got worse: of the 3 cases that ran, 3 broke and 0 improved" in verdict(decision)
    assert "86.7" not in said(decision) and "13.3" not in said(decision)


def test_an_acceptance_says_what_fell_even_under_another_grader():
    def graded(grader, **categories):
        run = run_of(**categories)
        header = msgspec.structs.replace(run.header, purpose="gate", labels={"grader": grader})
        return Run.of(run, header)

    runs = graded("old", safety=T * 40, b=T * 40), graded("new", safety=T * 10 + F * 30, b=T * 40)
    accepted = decide(*runs, scope=Scope(accept=("*",)))
    assert accepted.exit_code == 0
    assert "Accepted as intended: safety fell from 100.0% to 25.0%" in verdict(accepted)
    assert "Under the new grader, safety fell from 100.0% to 25.0%" in said(decide(*runs))


def test_a_floor_is_named_with_the_level_that_crossed_it():
    decision = decide(
        run_of(a=T * 40), run_of(a=T * 38 + F * 12), policy_of("defaults: {floor: 90%}")
    )
    assert verdict(decision) == "BLOCKED: a is at 76.0%, below its floor of 90.0% (it was 100.0%)."


def test_a_pool_that_holds_every_case_has_one_row_and_lists_the_cases_behind_its_block():
    names = [f"topic{number}" for number in range(12)]
    runs = (run_of(**dict.fromkeys(names, side)) for side in (T * 10, T * 8 + F * 2))
    report = render_text(decide(*runs))
    assert report.startswith("BLOCKED: the overall pass rate fell from 100.0% to 80.0%.")
    assert "\noverall " in report and "\ntotal " not in report and "Broken in topic0" in report


answers = st.lists(st.booleans(), min_size=1, max_size=4)


@settings(max_examples=30)
@given(st.lists(st.tuples(answers, answers), min_size=1, max_size=12))
def test_the_column_of_broken_and_fixed_cases_agrees_with_the_change(cases):
    (result,) = decide(*(run_of(a=list(side)) for side in zip(*cases, strict=True))).categories
    broke, fixed = broke_and_fixed(result)
    assert (broke > fixed, broke < fixed) == (result.change < 0, result.change > 0)


RULES = ["regression", "non_inferiority", "must_pass", "no_new_failures"]
samples = st.tuples(st.sampled_from(["pass", "pass", "fail", "error", "skip"]), st.integers(0, 4))


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), samples, st.none() | samples), max_size=14),
    st.sampled_from(RULES),
    st.sampled_from(["severity: low", "severity: critical", "floor: 60%", "pass_fail: off"]),
    st.sampled_from([(), ("*",), ("a",)]),
)
def test_every_report_of_two_files_agrees_with_the_exit_code_and_never_names_pytest(
    cases, rule, setting, accept
):
    def row(number, category, outcome, value, sample=0):
        measures = {"cost": value + 0.5, "ok": float(value > 0)}
        return Sample(f"q{number}", category, outcome, sample=sample, measures=measures)

    cases = [("a", ("pass", 1), ("pass", 1)), *cases]
    before = [row(n, c, *old, k) for n, (c, old, _) in enumerate(cases) for k in range(8)]
    after = [row(n, c, *new) for n, (c, _, new) in enumerate(cases) if new]
    policy = policy_of(
        f"defaults: {{rule: {rule}, {setting}}}\n"
        "metrics: {cost: {better: lower, margin: 10%}, ok: {}}"
    )
    decision = decide(Run.of(before), Run.of(after), policy, Scope(accept=accept))
    openings = {0: ("PASSED", "Not blocked"), 1: "BLOCKED", 2: "NOT JUDGED"}
    assert verdict(decision).startswith(openings[decision.exit_code])
    page = Document(decision_page(decision).decode()).text()
    assert ("This change can ship" in page) is (decision.exit_code == 0)
    texts = said(decision, verbose=True), decision_markdown(decision), decision_document(decision)
    assert not [text for text in (page, *map(str, texts)) if "pytest" in text or "--evalg" in text]
