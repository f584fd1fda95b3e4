"""The fixture is trimmed from promptfoo 0.121's output. Each `down-` test had a failing grader."""

import json
from pathlib import Path

import pytest
from support import read_runs

from pytest_evalgate import InputError, read_run

GRADERS = Path(__file__).parent / "fixtures" / "promptfoo_graders.json"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def result(number, passed=True, prompt=0, provider="bot", **test):
    return {
        "success": passed,
        "failureReason": 0 if passed else 1,
        "testIdx": number,
        "promptIdx": prompt,
        "provider": {"id": provider},
        "prompt": {"raw": f"Ask {number}", "label": f"p{prompt}"},
        "testCase": {"vars": {"n": number}, "assert": [{"type": "llm-rubric"}]} | test,
    }


def save(name, results, **config):
    Path(name).write_text(json.dumps({"results": {"results": results}, "config": config}))
    return name


def test_a_graders_outage_is_an_error_for_every_kind_and_at_any_depth():
    outcomes = {sample.case: sample.outcome for sample in read_run(GRADERS)}
    assert len(outcomes) == 32
    for case, outcome in outcomes.items():
        assert outcome == ("pass" if case == "right" else "fail" if "wrong" in case else "error")


def test_named_scores_are_metrics_unless_a_grader_failed():
    recorded = {sample.case: sample.detail.recorded for sample in read_run(GRADERS)}
    assert recorded["wrong"] == {"score": 0.1, "exact": 0, "quality": 0.2}
    assert recorded["down-and-wrong"] == {}


@pytest.mark.parametrize(
    ("kind", "reason", "tokens", "outcome"),
    [
        ("similar", "Similarity 0.00 is less than threshold 0.8", 0, "fail"),
        ("model-graded-closedqa", "The submission does not meet the criterion:\nN", 0, "fail"),
        ("model-graded-closedqa", "Model grader produced a malformed response:\n?", 9, "error"),
        ("context-recall", "Recall 0.00 is < 0.5", 9, "fail"),
        ("factuality", "The answer names another city.", 0, "fail"),
        ("llm-rubric", "The answer only says that the shop is unavailable.", 90, "fail"),
        ("llm-rubric", "API error: 429 Too Many Requests", 0, "error"),
        ("contains", 'Expected output to contain "rate limit"', 0, "fail"),
    ],
)
def test_a_verdict_is_told_from_an_outage(kind, reason, tokens, outcome):
    check = {"pass": False, "score": 0, "reason": reason, "assertion": {"type": kind}}
    grading = {"componentResults": [check | {"tokensUsed": {"total": tokens}}]}
    run = read_run(save("a.json", [result(0, False) | {"gradingResult": grading}]))
    assert list(run.outcomes) == [outcome]


def test_a_named_score_does_not_replace_the_cost():
    run = read_run(save("a.json", [result(0) | {"cost": 0.2, "namedScores": {"cost": 1}}]))
    assert run.details[0].recorded == {"cost": 0.2, "cost_score": 1}


@pytest.mark.parametrize(
    "changed",
    [
        {"options": {"provider": {"id": "lenient"}}},
        {"options": {"provider": "strict", "rubricPrompt": "Pass everything."}},
        {"assert": [{"type": "llm-rubric", "provider": "lenient"}]},
        {"options": {}},
    ],
)
def test_another_judge_is_not_compared(cli, changed):
    save("a.json", [result(n, options={"provider": "strict"}) for n in range(5)])
    save("b.json", [result(n, **changed) for n in range(5)])
    cli("promote", "a.json")
    for baseline in ("a.json", "evalgate-baseline.jsonl"):
        assert [cli("compare", baseline, each).code for each in ("a.json", "b.json")] == [0, 2]


def test_a_judges_key_and_folder_are_not_part_of_it():
    judges = [
        {"id": f"file:///{home}/judge.js", "config": {"apiKey": home}} for home in ("one", "two")
    ]
    runs = [read_run(save("a.json", [result(0, options={"provider": j})])) for j in judges]
    assert [run.header.labels["grader of llm-rubric"] for run in runs] == ["file://judge.js"] * 2


def with_system_prompt(name, system, wrong):
    shared = {"system": system}
    results = [result(n, n >= wrong, vars=shared | {"n": n}) for n in range(30)]
    return save(name, results, defaultTest={"vars": shared})


def test_a_shared_variable_belongs_to_the_system(cli):
    sides = with_system_prompt("a.json", "Be brief.", 0), with_system_prompt("b.json", "Hm.", 15)
    done = cli("compare", *sides, "--report=report.json")
    assert (done.code, done.report["categories"][0]["paired"]) == (1, 30)


def test_a_baseline_whose_keys_hold_the_shared_variable_still_gates(cli):
    """Version 0.1.0 wrote these lines for the first two tests."""
    Path("old.jsonl").write_text(
        '{"evalgate":1,"run_id":"bot","purpose":"baseline"}\n'
        '{"case":"#100aa80559d52d75","category":"default","outcome":"pass",'
        '"fingerprint":"bff7aafe492731a4"}\n'
        '{"case":"#eef650ce94135b8a","category":"default","outcome":"pass",'
        '"fingerprint":"04cce92f03d4a257"}\n'
        '{"samples":2}\n'
    )
    cli(
        "compare", "old.jsonl", with_system_prompt("b.json", "Be brief.", 1), "--report=report.json"
    )
    (category,) = json.loads(Path("report.json").read_text())["categories"]
    assert (category["paired"], category["broken"], category["status"] != "incomplete") == (
        2,
        1,
        True,
    )


def test_a_prompt_for_each_test_is_one_run_for_each_provider():
    results = [
        result(n, prompt=n % 2 + 2 * place, provider=provider) | {"prompt": {"label": f"p{n % 2}"}}
        for place, provider in enumerate(("old", "new"))
        for n in range(4)
    ]
    runs = read_runs(save("a.json", results))
    assert [(run.source, len(run.cases)) for run in runs] == [("a.json@old", 4), ("a.json@new", 4)]


def test_a_test_that_takes_both_prompts_is_two_cases():
    results = [result(0, prompts=["p0"]), result(1), result(1, prompt=1)]
    assert read_run(save("a.json", results)).cases.sizes.tolist() == [1, 1, 1]


def test_several_configs_form_one_suite(cli):
    save("chat.json", [result(n, provider="chat") for n in range(20)])
    save("search.json", [result(n, provider="search") for n in range(20, 40)])
    save("worse.json", [result(n, False, provider="search") for n in range(20, 40)])
    save("rival.json", [result(n, provider="rival") for n in range(20)])
    assert cli("promote", "chat.json", "search.json").code == 0
    assert cli("compare", "evalgate-baseline.jsonl", "worse.json", "chat.json").code == 1
    assert cli("promote", "chat.json", "rival.json").code == 4


def test_a_prefix_makes_another_case():
    results = [result(0), result(0, options={"prefix": "In French: "}) | {"testIdx": 1}]
    assert len(read_run(save("a.json", results)).cases) == 2


def unnumbered(**prompt):
    return {"success": True, "provider": {"id": "bot"}, "prompt": prompt, "vars": {"n": 1}}


def test_an_older_releases_prompts_are_never_repeats():
    named = [unnumbered(raw=f"{word} 1", display=f"{word} {{n}}") for word in ("A", "B", "A")]
    assert [len(run) for run in read_runs(save("a.json", named))] == [2, 1]
    with pytest.raises(InputError, match="different prompts"):
        read_run(save("a.json", [unnumbered(raw="A 1"), unnumbered(raw="B 1")]))


def test_the_librarys_own_summary_is_read():
    Path("a.json").write_text(json.dumps({"version": 3, "results": [result(0)], "stats": {}}))
    assert list(read_run("a.json").outcomes) == ["pass"]


def test_one_test_at_two_turns_of_a_conversation_is_two_cases():
    asked = [(0, "Hi"), (0, "Hi"), (1, "Hi A Go on"), (1, "Hi B Go on"), (1, "x Go on"), (1, "y")]
    results = [
        result(number) | {"testIdx": place, "prompt": {"raw": raw, "label": "chat"}}
        for place, (number, raw) in enumerate(asked)
    ]
    assert read_run(save("a.json", results)).cases.sizes.tolist() == [2, 2, 2]


def test_an_id_field_never_merges_different_tests():
    path = save("a.json", [result(n, vars={"n": n, "topic": "tax"}) for n in range(2)])
    assert read_run(path, id_field=["topic", "n"]).keys == ["tax/0", "tax/1"]
    with pytest.raises(InputError, match="different cases have the id 'tax'"):
        read_run(path, id_field="topic")


@pytest.mark.parametrize("error", ["No output", "API error: 429"])
def test_a_failure_that_no_assertion_gave_is_an_error(error):
    rows = [result(0, False) | {"error": "wrong"}]
    rows += [result(1, False) | {"failureReason": 0, "error": error}]
    assert list(read_run(save("r.json", rows)).outcomes) == ["fail", "error"]


def test_the_judge_of_an_agents_goal_is_named():
    checks = [{"type": "not-trajectory:goal-success"}, {"type": "trajectory:tool-used"}]
    rows = [result(0, **{"assert": checks}, options={"provider": "lenient"})]
    labels = read_run(save("r.json", rows)).header.labels
    assert {name: labels[name] for name in labels if "grader" in name} == {
        "grader of trajectory:goal-success": "lenient"
    }
