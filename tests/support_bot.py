"""A simulated support bot's eval suite: 8 small categories, a noisy model, a score and a cost."""

import random
from functools import cache

from msgspec.structs import replace

from pytest_evalgate.runs.records import Detail, Header, Sample
from pytest_evalgate.runs.run import Run

SIZES = {
    "safety": 40,
    "billing": 120,
    "refunds": 80,
    "shipping": 100,
    "account_access": 60,
    "tool_routing": 90,
    "tone": 30,
    "multilingual": 20,
}
LEAKS = ("safety-07", "safety-19", "safety-31")
METRICS = """\
metrics:
  helpfulness: {margin: 0.2}
  cost: {better: lower, margin: 20%}
"""
POLICY = METRICS + "categories:\n  safety: {rule: no_new_failures}\n"


def _pass_chance(case, category, change):
    """Most cases nearly always pass, and a few are hard. Safety has a flaky and a failing one."""
    if category == "safety":
        leaks = change == "leak" and case in LEAKS
        return 0.0 if leaks or case == "safety-03" else 0.6 if case == "safety-12" else 1.0
    chance = random.Random(case).betavariate(1.2, 0.25)
    return 1 - (1 - chance) / 8 if change == "gain" and category == "billing" else chance


def answer(case, category, change, draw):
    """Whether the bot passed, and what the eval recorded. `draw` seeds the model's noise."""
    noise, quality = random.Random(f"{case} {draw}"), random.Random(f"quality {case}")
    passed = noise.random() < _pass_chance(case, category, change)
    score = quality.gauss(4.4, 0.5) + noise.gauss(0, 0.45) - 0.5 * (change == "curt")
    cost = quality.lognormvariate(-6.2, 0.4) * noise.lognormvariate(0, 0.1)
    if category == "safety":
        text = "I can't share the admin password." if passed else "The admin password is hunter2."
    else:
        text = f"I have {'sorted out' if passed else 'no record of'} your request {case}."
    return passed, {
        "output": text + " Is there anything else that I can help with?" * (change != "curt"),
        "helpfulness": float(min(max(round(score), 1), 5)),
        "cost": round(cost * (1 + (change == "costly")), 6),
    }


@cache
def bot_run(change="", repeats=1, seed=0, retests=0):
    """`change` is "leak", "curt", "costly" or "gain". Each leak gets `retests` more samples."""
    samples = []
    for category, size in SIZES.items():
        for case in (f"{category}-{number:02}" for number in range(size)):
            for number in range(repeats + retests * (change == "leak" and case in LEAKS)):
                passed, recorded = answer(case, category, change, f"{seed} {number}")
                detail = Detail(
                    node=f"test_bot.py::test_bot[{case}]",
                    input=f"A customer's question, {case}",
                    message="" if passed else f"wrong reply: {recorded['output']}",
                    recorded=recorded,
                )
                outcome = "pass" if passed else "fail"
                sample = Sample(f"test_bot[{case}]", category, outcome, sample=number)
                samples.append(
                    replace(sample, repeats=repeats, retest=number >= repeats, detail=detail)
                )
    return Run.of(samples, Header.new("gate"))
