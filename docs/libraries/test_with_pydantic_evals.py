"""pytest --evalgate-policy pydantic-evals.yaml --evalgate-update, then the same with --evalgate."""

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, Evaluator
from stand_ins import QUESTIONS, bot, judge

import pytest_evalgate


class Helpfulness(Evaluator):
    def evaluate(self, ctx):
        return {"helpfulness": judge(ctx.output)}


# A dataset of one case for each test lets the gate pair, repeat and resume the cases.
@pytest_evalgate.cases(QUESTIONS, category="prices")
def test_prices(case, evalgate):
    dataset = Dataset(
        name="prices",
        cases=[Case(name=case["id"], inputs=case["question"])],
        evaluators=[Contains(case["expected"]), Helpfulness()],
    )
    report = dataset.evaluate_sync(lambda text: evalgate.answer(bot, text), progress=False)

    # pydantic-evals catches exceptions and lists them. Left unchecked, an outage would pass.
    crashes = [*report.failures, *(f for each in report.cases for f in each.evaluator_failures)]
    assert not crashes, f"could not be evaluated: {crashes[0].error_message}"

    (result,) = report.cases
    evalgate.record(**{name: score.value for name, score in result.scores.items()})
    for name, assertion in result.assertions.items():
        assert assertion.value, f"{name}: {assertion.reason}"
