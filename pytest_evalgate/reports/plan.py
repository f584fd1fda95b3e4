"""A plan, in words, cells and JSON."""

from collections.abc import Iterator
from typing import Any

from ..analysis.planning import MARGINS, CategoryPlan, Plan
from ..errors import listed
from . import figures
from .advice import Note
from .figures import NONE, about, counted, percent, points
from .layout import Column, Line, Tone
from .study import Cells, cells_of, study_lines


def headline(plan: Plan) -> Note:
    if not plan.from_run:
        return _ahead(plan)
    tested = [member for member in plan.categories if member.chances]
    if not tested:
        return Note("Every category must pass, so none has a margin to size it for.")
    short = [member for member in tested if not member.sees_margin]
    if not short:
        which = tested[0].name if len(tested) == 1 else f"Each of {len(tested):,} categories"
        return Note(f"{which} can see its margin today.", "good")
    first = min(short, key=lambda m: (not m.settings.blocking, -(m.detectable_drop or 2)))
    count = f"{len(tested) - len(short):,} of {len(tested):,} categories can see their margin. "
    return Note(f"{count if len(tested) > 1 else ''}{first.name} {_shortfall(first)}.", "warning")


def _ahead(plan: Plan) -> Note:
    (each,) = plan.categories
    if not each.chances:
        return Note("The policy's default rule is must_pass, which has no margin to size it for.")
    who = f"Each of {plan.copies:,} categories" if plan.copies > 1 else "One category"
    if plan.sized_to_need:
        verb = "rule out" if each.settings.rule == "non_inferiority" else "see"
        text = (
            f"{who} needs about {about(each.design.cases)} cases to {verb} a drop of "
            f"{points(each.settings.margin)} points."
        )
    else:
        text = f"{who} of {counted(each.design.cases, 'case')} {_shortfall(each)}."
    if each.settings.rule == "non_inferiority" and each.settings.blocking:
        blocked = chance(plan.false_blocks.tiered)
        text += f" With nothing worse, the suite is then still blocked {blocked} of the time."
    if each.unpaired_cases_needed:
        unpaired = about(each.unpaired_cases_needed)
        text += f" An unpaired z test would take {unpaired} for each version."
    return Note(text, "plain" if each.sees_margin else "warning")


def _shortfall(member: CategoryPlan) -> str:
    drop, margin = member.detectable_drop, points(member.settings.margin)
    sees = f"sees drops of {points(drop)} points" if drop else "sees no drop, however large"
    if member.cases_needed is None:
        return f"{sees}; no number of cases would see its margin of {margin}"
    needs = f"{sees}; its margin of {margin} needs about {about(member.cases_needed)} cases"
    if member.repeats_needed and not member.sees_margin:
        return f"{needs}, or {member.repeats_needed:,} repeats"
    return needs


def listed_members(plan: Plan) -> list[CategoryPlan]:
    """Blocking categories first, then the pool."""
    ordered = sorted(plan.categories, key=lambda m: (not m.settings.blocking, m.name))
    return [*ordered, *plan.members[len(ordered) :]]


def tone_of(member: CategoryPlan) -> Tone:
    return "plain" if member.sees_margin else "warning"


def chance(share: float) -> str:
    if share < 0.0005:
        return "<0.1%"
    return ">99%" if share > 0.995 else f"{share:.1%}" if share < 0.095 else f"{share:.0%}"


def _repeats(member: CategoryPlan) -> str:
    before, after = member.design.baseline_repeats, member.design.repeats
    return f"{after:,}" if before == after else f"{before:,} vs {after:,}"


def size_table(plan: Plan) -> Cells:
    rows = listed_members(plan)
    columns = {
        Column("category", numeric=False): [row.name for row in rows],
        Column("cases", spare=1): [f"{row.design.cases:,}" for row in rows],
        Column("repeats", spare=5): [_repeats(row) for row in rows],
        Column("flips", spare=4): [
            percent(row.design.flip_rate) + "?" * (row.noise_source == "assumed") for row in rows
        ],
    }
    if any(row.design.clusters for row in rows):
        columns[Column("design effect", spare=6)] = [
            f"{row.design.design_effect:.2f}" if row.design.clusters else NONE for row in rows
        ]
    columns |= {
        Column("margin", spare=2): [points(r.settings.margin if r.chances else None) for r in rows],
        Column("sees"): [points(row.detectable_drop if row.chances else None) for row in rows],
        Column("needs cases"): [about(r.cases_needed) if r.cases_needed else NONE for r in rows],
        Column("or repeats", spare=3): [str(row.repeats_needed or NONE) for row in rows],
    }
    return cells_of(columns, [tone_of(row) for row in rows])


def _costs(member: CategoryPlan) -> dict[str, float | None]:
    design = member.design
    return {
        "today": member.cost(design.cases, design.repeats),
        "with_cases": member.cost(member.cases_needed, design.repeats),
        "with_repeats": member.cost(design.cases, member.repeats_needed),
    }


def cost_table(plan: Plan) -> Cells:
    rows = [row for row in listed_members(plan) if row.sample_cost is not None]
    costs = [[NONE if c is None else figures.number(c) for c in _costs(r).values()] for r in rows]
    titles = ("cost of a run today", "with those cases", "with those repeats")
    columns = [Column("category", numeric=False), *map(Column, titles)]
    return columns, [[row.name, *cost] for row, cost in zip(rows, costs, strict=True)], []


def chance_table(plan: Plan) -> Cells:
    rows = [row for row in listed_members(plan) if row.chances]
    columns = {
        Column("category", numeric=False): [row.name for row in rows],
        Column("chance of", numeric=False): [alarm_word(row) for row in rows],
    }
    for index, times in enumerate(MARGINS):
        title = f"{times:g} margin{'s' * (times != 1)}" if times else "at no drop"
        columns[Column(title, spare=2 * (times == 1.5))] = [chance(r.chances[index]) for r in rows]
    columns[Column("raw rule at no drop", spare=1)] = [chance(r.raw_false_alarm) for r in rows]
    return cells_of(columns)


def alarm_word(member: CategoryPlan) -> str:
    return "a block" if member.settings.blocking else "a warning"


def notes(plan: Plan) -> list[Note]:
    return [*(Note(text, "warning") for text in _assumptions(plan)), *map(Note, _readings(plan))]


def _assumptions(plan: Plan) -> Iterator[str]:
    assumed = [member for member in plan.categories if member.noise_source == "assumed"]
    if not assumed:
        return
    low, high = (percent(pick(m.design.flip_rate for m in assumed)) for pick in (min, max))
    flips = f"{low if low == high else f'{low} to {high}'} of cases flip between two runs"
    if plan.from_run:
        opening = f"One sample a case can't show the noise, so this assumed (?) that {flips}."
    else:
        opening = f"This assumed (?) that {flips}."
    yield (
        f"{opening} To measure it, run `pytest --evalgate --evalgate-repeat 5` and then "
        "`evalgate plan latest`, or give two runs of one system. --flips sets it."
    )


def _readings(plan: Plan) -> Iterator[str]:
    policy, false = plan.policy, plan.false_blocks
    tested = [member for member in plan.members if member.chances]
    if any(member.settings.blocking for member in tested):
        yield (
            f"With nothing worse, the suite's chance of a false block is {chance(false.tiered)} "
            f"under `correction: tiered` and {chance(false.bonferroni)} under `bonferroni`. "
            f'Under the raw rule, "block on any drop of the margin", it is '
            f"{chance(false.raw_drop)}."
        )
    yield _calls(plan)
    if any(member.settings.rule == "regression" for member in tested):
        yield (
            f"A category sees a drop if it finds it significant {policy.power * 100:g}% of the "
            "time. A block also needs the measured drop to pass the margin, so a true drop of one "
            "margin blocks about half the time at best."
        )
    if any(member.cases_needed and not member.repeats_needed for member in tested):
        yield "Where no repeats are shown, no number of them makes up for so few cases."
    if names := [m.name for m in tested if m.settings.rule == "non_inferiority"]:
        yield (
            f"Under non_inferiority ({listed(names, 4)}) the cases needed are those that rule out "
            "the margin when nothing is worse. With fewer, a sound change is often blocked."
        )
    if names := [member.name for member in plan.categories if not member.chances]:
        yield f"Left out, as any wrong answer fails them under must_pass: {listed(names, 4)}."
    if any(member.design.clusters for member in tested):
        yield (
            "The design effect supposes that cases which pass together also break together. "
            "New cases must come in new clusters."
        )
    if any(member.noise_source == "measured" for member in tested):
        yield (
            "The flips are those between reruns. A new model or prompt flips more cases both "
            "ways: to plan for that, pass the share that a typical comparison flips as --flips."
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
    tables = [size_table(plan), cost_table(plan), chance_table(plan)]
    return study_lines(headline(plan), tables, notes(plan), width)


def document(plan: Plan) -> dict[str, Any]:
    return {
        "summary": headline(plan).text,
        "notes": [note.text for note in notes(plan)],
        "alpha": plan.policy.alpha,
        "power": plan.policy.power,
        "suite_categories": plan.copies * len(plan.categories),
        "calls": plan.calls,
        "expected_calls": plan.expected_calls,
        "false_block": plan.false_blocks._asdict(),
        "categories": [_member(member) for member in plan.categories],
        "overall": plan.overall and _member(plan.overall),
    }


def _member(member: CategoryPlan) -> dict[str, Any]:
    design = ("cases", "baseline_repeats", "repeats", "flip_rate", "clusters", "design_effect")
    own = ("rate", "noise_source", "level", "detectable_drop", "sees_margin", "cases_needed")
    own_too = ("repeats_needed", "unpaired_cases_needed", "raw_false_alarm")
    chances = dict(zip((f"{times:g}" for times in MARGINS), member.chances, strict=False))
    return {
        "name": member.name,
        "severity": member.settings.severity,
        "rule": member.settings.rule,
        "margin": float(member.settings.margin),
        **{name: getattr(member.design, name) for name in design},
        **{name: getattr(member, name) for name in (*own, *own_too)},
        "cost": None if member.sample_cost is None else _costs(member),
        "block_chance": chances if member.settings.blocking else dict.fromkeys(chances, 0.0),
        "warning_chance": None if member.settings.blocking else chances,
    }
