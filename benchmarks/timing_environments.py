"""Environments that hold pytest and chosen plugins, linked from the one that is running."""

import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement


def pytest_with(folder: Path, *plugins: str) -> list[str | Path]:
    """`-p no:NAME` isn't a fair reference: pytest would still read that plugin's list of files."""
    home = folder / "-".join(("environment", *plugins))
    if not home.exists():
        venv.create(home, symlinks=True)
        packages = next(home.glob("lib/*/site-packages"))
        for entry in set().union(*map(_installed, ("pytest", *plugins))):
            (packages / entry.name).symlink_to(entry)
    return [home / "bin" / "python", "-m", "pytest", "-q"]


def _installed(name: str) -> set[Path]:
    """What a package and its dependencies put in site-packages."""
    package = distribution(name)
    entries = {file.parts[0] for file in package.files or ()} - {".."}
    listed = map(Requirement, package.requires or ())
    needed = (each.name for each in listed if not each.marker or each.marker.evaluate())
    return {Path(package.locate_file(entry)) for entry in entries}.union(*map(_installed, needed))
