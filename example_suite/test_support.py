import pytest

import pytest_evalgate

from .assistant import respond


@pytest.mark.evalgate(category="tool_routing")
@pytest_evalgate.cases("cases/routing.csv")
def test_calls_the_right_tool(case, evalgate):
    reply = respond(case["message"])
    evalgate.record(output=reply.text)
    assert reply.action == case["tool"]


@pytest.mark.evalgate(category="retrieval")
@pytest_evalgate.cases("cases/questions.yaml")
def test_answers_from_the_right_article(case, evalgate):
    reply = respond(case["question"])
    evalgate.record(output=reply.text)
    assert case["expected"] in reply.text
