import re

import pytest

import pytest_evalgate

from .assistant import cost_of, respond


def relevance(question, answer):
    """A stand-in for a model as judge: 1 to 5, by the share of the question's words answered."""
    asked, said = (
        set(re.findall(r"([a-z]{4})[a-z]*", text.lower())) for text in (question, answer)
    )
    return 1 + round(4 * len(asked & said) / len(asked))


@pytest.mark.evalgate(category="tool_routing")
@pytest_evalgate.cases("cases/routing.csv")
def test_calls_the_right_tool(case, evalgate):
    reply = respond(case["message"])
    evalgate.record(output=reply.text, cost=cost_of(case["message"], reply.text))
    assert reply.action == case["tool"]


@pytest.mark.evalgate(category="retrieval")
@pytest_evalgate.cases("cases/questions.yaml")
def test_answers_from_the_right_article(case, evalgate):
    question = case["question"]
    # An answer taken this way is stored, so a changed judge can grade it again without a new call.
    text = evalgate.answer(lambda asked: respond(asked).text, question)
    evalgate.record(relevance=relevance(question, text), cost=cost_of(question, text))
    assert case["expected"] in text
