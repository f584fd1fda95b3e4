"""A plan, in words and in JSON."""

from collections.abc import Iterator
from typing import Any

from ..analysis.planned_test import MARGINS
from ..analysis.planning import Plan
from . import plan_tables as tables
from .advice import Note
from .figures import about, counted, joined, percent
from .layout import Line
from .plan_tables import Test, chance, is_too_small, noise_cell
from .study import drop_words, named_runs, study_lines

# A floor or a ceiling that noise crosses more often than this is worth a warning.
_OFTEN = 0.05


def headline(plan: Plan) -> Note:
    if not plan.runs:
        return _ahead(plan)
    tested = [test for test in plan.members if test.rule.needs_power and not test.is_pool]
    if not tested:
        return Note("No category needs more cases, because each one's rule judges single cases.")
    names = sorted({test.category for test in tested})
    if short := list(filter(is_too_small, tested)):
        first = min(short, key=_urgency)
        few = len({test.category for test in short})
        total = len(plan.calls_by_category)
        every = "Both" if total == 2 else f"All {total:,}"
        count = every if few == total else f"{few:,} of {total:,}"
        opening = (
            f"{count} categories {'is' if few == 1 else 'are'} too small to detect the change "
            "that the policy allows. "
        )
        return Note(f"{opening * (total > 1)}{_size(first.name, first)}", "warning")
    who = names[0] if len(names) == 1 else f"Each of {len(names):,} categories"
    return Note(f"{who} is large enough to detect the change that the policy allows.", "good")


def _urgency(test: Test) -> tuple[bool, bool, float]:
    """Blocking tests come first, then pass rates, then those that have the least of their need."""
    has = test.design.cases / test.cases_needed if test.cases_needed else 0.0
    return not test.settings.blocking, bool(test.measure.name), has


def _ahead(plan: Plan) -> Note:
    (each,) = plan.categories
    if not each.rule.has_margin:
        return Note(f"The default rule, {each.settings.rule}, has no margin to size a suite for.")
    who = f"Each of {plan.copies:,} categories" if plan.copies > 1 else "One category"
    if plan.sized_to_need:
        text = f"{who} needs about {about(each.design.cases)} cases {_goal(each)}, {_noise(each)}."
    else:
        text = _size(who, each)
    if each.rule.demands_proof and each.settings.blocking:
        blocked = chance(plan.false_blocks.tiered)
        text += f" With nothing worse, the suite is then still blocked {blocked} of the time."
    return Note(text, "warning" if is_too_small(each) else "plain")


def _size(who: str, test: Test) -> str:
    has = f"{who} has {counted(test.design.cases, 'case')}, which {reach(test)}."
    if test.cases_needed is None:
        return f"{has} No number of cases is enough {_goal(test)}, so widen the margin."
    size = f"about {about(test.cases_needed)} cases"
    if test.repeats_needed and not test.detects_margin:
        size += f" or {test.repeats_needed:,} repeats"
    return f"{has} It needs {size} {_goal(test)}, {_noise(test)}."


def reach(test: Test) -> str:
    """What its cases do, such as "reliably detect a drop of 15.2 points or more"."""
    if test.detectable_drop is None:
        return "can't reliably detect a change of any size"
    if not test.detectable_drop:
        return f"detect {drop_words(test.measure, 0)} that they all share"
    return f"reliably detect {drop_words(test.measure, test.detectable_drop)} or more"


def _goal(test: Test) -> str:
    verb = "rule out" if test.rule.demands_proof else "detect"
    return f"to {verb} {drop_words(test.measure, test.settings.margin)}"


def _noise(test: Test) -> str:
    source = {"measured": ", as measured", "assumed": " (an assumption)", "given": ""}
    if test.measure.kind == "check":
        noise = f"{noise_cell(test)} of cases flip between two runs"
    else:
        noise = f"chance moves a case by about {noise_cell(test)}"
    return f"if {noise}{source[test.noise_source]}"


def runs_line(plan: Plan) -> str:
    if plan.runs:
        return named_runs(plan.runs)
    return f"No run was read: this supposes a pass rate of {percent(plan.members[0].rate)}"


def notes(plan: Plan) -> list[Note]:
    warnings = (*_assumptions(plan), *_hazards(plan))
    return [*(Note(text, "warning") for text in warnings), *map(Note, _readings(plan))]


def _assumptions(plan: Plan) -> Iterator[str]:
    assumed = [t for t in plan.members if t.noise_source == "assumed" and not t.is_pool]
    guesses = []
    if flips := [test.design.flip_rate for test in assumed if test.measure.kind == "check"]:
        low, high = percent(min(flips)), percent(max(flips))
        share = low if low == high else f"{low} to {high}"
        guesses.append(f"{share} of cases flip between two runs (--flips changes that)")
    if len(flips) < len(assumed):
        guesses.append("a score moves between two runs nearly as much as it does between cases")
    if guesses:
        cause = "One answer to each case can't show the noise, so" if plan.runs else "With no run,"
        rerun = "run `pytest --evalgate --evalgate-repeat 5` and then `evalgate plan latest`, or "
        yield (
            f"{cause} the figures marked ? assume that {', and that '.join(guesses)}. To measure "
            f"the noise, {rerun * (not plan.imported)}give two runs of one system."
        )
    if plan.unplanned_metrics:
        names = joined(plan.unplanned_metrics, 4)
        yield f"There are no values of {names} to plan from. Name a run that records them."


def _hazards(plan: Plan) -> Iterator[str]:
    lacking = [
        f"{test.name} needs {test.retests.fewest_baseline_repeats}"
        for test in plan.members
        if test.rule.retests
        and test.retests
        and test.design.baseline_repeats < test.retests.fewest_baseline_repeats
    ]
    if lacking:
        fix = "Set `baseline_repeats` to the table's figure and run `pytest --evalgate-update`."
        yield (
            "The gate will refuse a baseline with so few answers to each case under "
            f"`no_new_failures`: {joined(lacking)}. "
            f"{'Store a baseline with the repeats in the table.' if plan.imported else fix}"
        )
    if shaky := [t.name for t in plan.members if max(t.limit_chances.values(), default=0) > _OFTEN]:
        yield (
            f"An unchanged system will often cross the floor or ceiling of {joined(shaky)}. "
            "Move the limit further from today's result, or add cases or repeats."
        )


def _readings(plan: Plan) -> Iterator[str]:
    false, tested = plan.false_blocks, [test for test in plan.members if test.chances]
    if any(test.settings.blocking for test in tested):
        own = getattr(false, plan.policy.correction)
        others = [
            f" With `correction: {name}` it would be {chance(other)}."
            for name in ("tiered", "bonferroni")
            if chance(other := getattr(false, name)) != chance(own)
        ]
        bound = "at most " * any(test.rule.retests for test in tested)
        apart = ", floors and ceilings apart" * any(test.limit_chances for test in plan.members)
        yield (
            f"The gate blocks an unchanged system {bound}{chance(own)} of the time{apart}."
            f"{''.join(others)} Blocking whenever a result is worse by its margin, with no test, "
            f"would do so {chance(false.raw_drop)} of the time."
        )
    yield _calls(plan)
    if not plan.runs and (unpaired := plan.members[0].unpaired_cases_needed):
        yield (
            "Both versions answer the same cases. If they answered different ones, each would need "
            f"about {about(unpaired)} in a category."
        )
    if any(not test.rule.demands_proof for test in tested):
        yield (
            "`detects` is the true drop that gives a significant result in "
            f"{plan.policy.power * 100:g}% of runs. Blocking takes more than that: by default the "
            "measured drop must also reach both this figure and the margin. A true drop of just "
            "that size is measured smaller in half of the runs, and then doesn't block."
        )
    if any(test.design.baseline_repeats != test.design.repeats for test in tested):
        yield "Repeats such as 3 vs 1 are the answers to each case in the baseline and in a run."
    if any(test.cases_needed and not test.repeats_needed for test in tested):
        yield "Where no repeats are shown, no number of them makes up for so few cases."
    if names := [test.name for test in tested if test.rule.demands_proof]:
        yield (
            f"Under non_inferiority ({joined(names, 4)}) the cases needed are those that rule out "
            "the margin when nothing is worse. With fewer, a sound change is often blocked."
        )
    if names := [test.name for test in plan.members if not test.rule.has_margin]:
        yield f"Any wrong answer fails {joined(names, 4)}, so there is no margin to detect there."
    if any(test.design.clusters for test in tested):
        yield (
            "The design effect is how many related cases are worth one independent case. The "
            "figures suppose that related cases break together, so add cases in new clusters."
        )
    if any(test.noise_source == "measured" for test in tested):
        yield (
            "The noise is that between reruns. A new model or prompt moves more cases both ways. "
            "To plan for that, give --flips the share of cases that such a change flips."
        )


def _calls(plan: Plan) -> str:
    full = f"A full run makes {counted(plan.calls, 'call')}."
    if plan.expected_calls is None:
        return full
    if plan.expected_calls > 0.95 * plan.calls:
        return f"{full} --evalgate-early-stop would save few of them on a healthy candidate."
    expected = about(plan.expected_calls)
    return f"{full} With --evalgate-early-stop, a healthy candidate takes about {expected}."


def plan_lines(plan: Plan, width: int | None = None) -> list[Line]:
    """The chances and costs are for the first measure. The report files have the others' too."""
    groups = list(tables.by_measure(plan).items())
    shown = [
        *(tables.size_table(*group) for group in groups),
        tables.cost_table(*groups[0]),
        tables.chance_table(*groups[0]),
        tables.retest_table(plan),
        tables.limit_table(plan),
    ]
    return study_lines(headline(plan), f"{runs_line(plan)}.", shown, notes(plan), width)


def document(plan: Plan) -> dict[str, Any]:
    return {
        "summary": headline(plan).text,
        "sources": plan.runs,
        "notes": [note.text for note in notes(plan)],
        "alpha": plan.policy.alpha,
        "power": plan.policy.power,
        "suite_categories": plan.copies * len(plan.calls_by_category),
        "calls": plan.calls,
        "expected_calls": plan.expected_calls,
        "false_block": plan.false_blocks._asdict(),
        "categories": [_member(test) for test in plan.categories],
        "overall": plan.overall and _member(plan.overall),
        "metrics": [
            _member(test)
            | {"category": test.category, "metric": test.measure.name, "kind": test.measure.kind}
            for test in plan.metrics
        ],
    }


def _member(test: Test) -> dict[str, Any]:
    design = ("cases", "baseline_repeats", "repeats", "clusters", "design_effect")
    own = ("noise_source", "level", "detectable_drop", "cases_needed", "repeats_needed")
    own_too = ("unpaired_cases_needed", "raw_false_alarm")
    titles = [f"{times:g}" for times in MARGINS] if test.chances else []
    chances = dict.fromkeys(titles) | dict(zip(titles, test.chances, strict=False))
    if test.measure.kind == "check":
        level = {"rate": test.rate, "flip_rate": test.design.flip_rate}
    else:
        level = {"mean": test.rate, "noise": test.design.deviation}
    retests = test.retests and test.retests._asdict() | {"in_use": test.rule.retests}
    return {
        "name": test.name,
        "severity": test.settings.severity,
        "rule": test.settings.rule,
        "margin": float(test.settings.margin),
        **level,
        **{name: getattr(test.design, name) for name in design},
        **{name: getattr(test, name) for name in (*own, *own_too)},
        "sees_margin": test.detects_margin,
        "cost": None if test.sample_cost is None else tables.costs(test),
        "block_chance": chances if test.settings.blocking else dict.fromkeys(chances, 0.0),
        "warning_chance": None if test.settings.blocking else chances,
        "floor_chance": test.limit_chances.get("floor"),
        "ceiling_chance": test.limit_chances.get("ceiling"),
        "no_new_failures": retests,
    }
