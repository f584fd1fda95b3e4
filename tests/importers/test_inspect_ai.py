import sys
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from mutations import check_mutations

from pytest_evalgate.errors import InputError
from pytest_evalgate.files import limits
from pytest_evalgate.importers.sources import read_run


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Inspect's own logs of one task on its mock model, by format, and one that failed."""
    inspect_ai = pytest.importorskip("inspect_ai")
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import Score, includes, scorer
    from inspect_ai.solver import solver

    @solver
    def unreliable():
        async def solve(state, generate):
            if state.sample_id == "down" and state.epoch == 2:
                raise ConnectionError("429")
            return await generate(state)

        return solve

    @scorer(metrics=[])
    def rubric():
        async def score(state, target):
            return Score(value={"tone": "P", "facts": "C"})

        return score

    def answer(*_):
        output = ModelOutput.from_content("mockllm/model", "Paris")
        # Without a usage, the mock would download a tokenizer to count one.
        output.usage = ModelUsage(input_tokens=2, output_tokens=1, total_tokens=3)
        return output

    def run(log_format, fail_on_error):
        dataset = [
            Sample("Capital of France?", target="Paris", id=1, metadata={"topic": "west"}),
            Sample("Capital of Japan?", target="Tokyo", id=2, metadata={"topic": "east"}),
            Sample("And of France?", target="Paris", id="down"),
        ]
        task = inspect_ai.Task(
            dataset, solver=unreliable(), scorer=[includes(), rubric()], name="geo"
        )
        (log,) = inspect_ai.eval(
            task,
            get_model("mockllm/model", custom_outputs=map(answer, range(6))),
            epochs=2,
            max_samples=1,
            fail_on_error=fail_on_error,
            log_dir=str(folder),
            log_format=log_format,
            display="none",
        )
        return log

    folder = tmp_path_factory.mktemp("inspect")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_DATA_HOME", str(folder))
        return {"eval": run("eval", False), "json": run("json", False), "failed": run("eval", True)}


@pytest.mark.parametrize("log_format", ["eval", "json"])
def test_a_log_gives_inspects_own_totals(logs, log_format):
    log = logs[log_format]
    run = read_run(log.location, scorer="includes", category_field="topic")
    assert Counter(run.outcomes) == {"pass": 3, "fail": 2, "error": 1}
    assert (len(run), run.answered.sum()) == (
        log.results.total_samples,
        log.results.completed_samples,
    )
    assert run.cases.answers.rates.mean() == pytest.approx(
        log.results.scores[0].metrics["accuracy"].value
    )
    samples = {(sample.case, sample.sample): sample for sample in run}
    wrong, down = samples["geo[2]", 0], samples["geo[down]", 1]
    assert (wrong.category, wrong.repeats, wrong.detail.input) == ("east", 2, "Capital of Japan?")
    assert wrong.detail.recorded.items() > {"output": "Paris", "tokens": 3}.items()
    assert (down.category, down.detail.error_types[:2]) == ("geo", ("ConnectionError", "OSError"))
    assert "429" in down.detail.message
    assert run.header.labels["model"] == "mockllm/model"


def test_each_choice_is_asked_for(logs):
    path, choices = logs["eval"].location, {}
    for message, choice in {
        "'includes', 'rubric'. Choose one with --scorer": {"scorer": "rubric"},
        "'facts', 'tone'. Choose one with --metric": {"metric": "tone"},
        "0.5 is neither .* --threshold": {"threshold": 0.6},
    }.items():
        with pytest.raises(InputError, match=message):
            read_run(path, **choices)
        choices |= choice
    assert Counter(read_run(path, **choices).outcomes) == {"fail": 5, "error": 1}


def test_a_failed_log_neither_passes_nor_becomes_a_baseline(cli, logs):
    good, failed = logs["eval"].location, logs["failed"].location
    judged = cli("compare", good, failed, "--scorer", "includes")
    assert (judged.code, "inspect eval-retry" in judged.text) == (2, True)
    assert cli("promote", failed, "--scorer", "includes").code == 2
    assert cli("compare", failed, good, "--scorer", "includes").code == 4


def test_the_unpacked_size_is_limited(logs, monkeypatch):
    path = Path(logs["eval"].location)
    monkeypatch.setattr(limits, "FILE_BYTES", path.stat().st_size)
    with pytest.raises(InputError, match="more than the limit"):
        read_run(path)


def test_a_size_that_the_archive_understates_is_measured(logs, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", " " * 100_000)
        archive.getinfo("header.json").file_size = 10
    monkeypatch.setattr(limits, "FILE_BYTES", 50_000)
    with pytest.raises(InputError, match="more than the limit"):
        read_run(tmp_path / "log.eval")


@pytest.mark.parametrize("log_format", ["eval", "json"])
def test_a_damaged_log_ends_in_a_verdict_or_a_clear_error(cli, logs, log_format):
    check_mutations(cli, logs[log_format].location, 15, "--scorer", "includes")


def test_without_inspect_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "inspect_ai.log", None)
    (tmp_path / "log.json").write_text('{"status": "success", "eval": {}}')
    with pytest.raises(InputError, match="`inspect` extra"):
        read_run(tmp_path / "log.json")
