"""Seeded damage to a file, for tests that no input ends in a traceback or a false green."""

import random
import re
from pathlib import Path

_TOKEN = re.compile(rb'"[^"\n]*"|[\w.]+')
_VALUES = [
    *b'null true -1 0.5 1e999 NaN [] {} [[1]] {"a":[]} "" "\\ud800" "\\u0000"'.split(),
    *(b"9" * 30, b"9" * 400, b"", b"\xff", b"\x00", b'"', b"\n", b",", b"<", b"&#0;"),
]


def mutated(content, seed):
    rng = random.Random(seed)
    at = rng.randrange(len(content))
    lines = content.splitlines(keepends=True)
    token = rng.choice(list(_TOKEN.finditer(content)))
    damaged = [
        content[:at],
        content[:at] + bytes([rng.randrange(256)]) + content[at + 1 :],
        b"".join(rng.choices(lines, k=len(lines))),
        content[: token.start()] + rng.choice(_VALUES) + content[token.end() :],
    ]
    return rng.choices(damaged, weights=[1, 2, 1, 8])[0]


def check_mutations(cli, original, count, *options):
    """No damaged copy of results that must be blocked ships, or ends in a traceback.

    The results need two wrong answers, and are judged by a policy that allows none. One changed
    value can mend only one of them, and a copy that lost them has lost cases.
    """
    content, copy = Path(original).read_bytes(), Path("mutated") / Path(original).name
    copy.parent.mkdir()
    policy = Path("mutated/allow-none.yaml")
    policy.write_text("defaults: {rule: must_pass}")
    command = ("compare", original, copy, "--policy", policy, *options)

    copy.write_bytes(content)
    intact = cli(*command)
    assert intact.code == 1, f"the results must hold wrong answers: {intact.raw}"
    codes = set()
    for seed in range(count):
        copy.write_bytes(mutated(content, seed))
        done = cli(*command)
        assert done.code != 0, f"seed {seed} is a false green: {done.raw}"
        assert done.code in (1, 2, 4), f"seed {seed}: {done.raw}"
        codes.add(done.code)
    assert 4 in codes
    return codes
