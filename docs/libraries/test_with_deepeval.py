"""pytest --evalgate-policy deepeval.yaml --evalgate-update, then the same with --evalgate."""

import json

from deepeval import assert_test
from deepeval.metrics import GEval
from deepeval.models import DeepEvalBaseLLM
from deepeval.test_case import LLMTestCase, SingleTurnParams
from stand_ins import QUESTIONS, bot, judge

import pytest_evalgate


class Judge(DeepEvalBaseLLM):
    def generate(self, prompt):
        return json.dumps({"score": 10 * judge(prompt), "reason": "The stand-in says so."})

    async def a_generate(self, prompt):
        return self.generate(prompt)

    def load_model(self):
        return self

    def get_model_name(self):
        return "stand-in"


@pytest_evalgate.cases(QUESTIONS, category="prices")
def test_prices(case, evalgate):
    answer = evalgate.answer(bot, case["question"])
    metric = GEval(
        name="Helpfulness",
        evaluation_steps=["Check that the output answers the input."],
        evaluation_params=[SingleTurnParams.INPUT, SingleTurnParams.ACTUAL_OUTPUT],
        model=Judge(),
    )
    test_case = LLMTestCase(input=case["question"], actual_output=answer, flaky=True)
    try:
        # With run_async=True, DeepEval scores a copy of the metric and this one stays empty.
        assert_test(test_case, [metric], run_async=False)
    finally:
        evalgate.record(helpfulness=metric.score)
    # assert_test doesn't raise for a case or a metric that is marked flaky, so a wrong answer
    # would pass. The gate allows for noise itself, and must see every failure.
    assert metric.success, f"{metric.name} (score: {metric.score}, error: {metric.error})"
