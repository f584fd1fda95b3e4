"""The helper that damages files must itself be able to fail."""

from pathlib import Path

import pytest
from mutations import check_mutations

TABLE = "id,passed\n" + "".join(f"q{n},{n < 4}\n" for n in range(6))


def test_a_gate_that_lets_lost_cases_through_is_caught(cli):
    def careless(*arguments):
        done = cli(*arguments)
        return done._replace(code=0) if done.code == 2 else done

    Path("t.csv").write_text(TABLE)
    with pytest.raises(AssertionError, match="false green"):
        check_mutations(careless, "t.csv", 60)
