"""pytest --evalgate-policy langsmith.yaml --evalgate-update, then the same with --evalgate.

LANGSMITH_TEST_TRACKING=false keeps the results from being sent to LangSmith.
"""

import pytest
from langsmith import testing
from stand_ins import QUESTIONS, bot, judge

import pytest_evalgate


@pytest.mark.langsmith
@pytest_evalgate.cases(QUESTIONS, category="prices")
def test_prices(case, evalgate):
    answer = evalgate.answer(bot, case["question"])
    testing.log_outputs({"answer": answer})

    # LangSmith keeps its feedback on its server, so give the score to the gate as well.
    helpfulness = judge(answer)
    testing.log_feedback(key="helpfulness", score=helpfulness)
    evalgate.record(helpfulness=helpfulness)

    # Assert the verdict: LangSmith's marker drops whatever a test returns.
    assert case["expected"] in answer
