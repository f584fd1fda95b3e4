from importlib import import_module

import pytest
from flights import Flight
from projects import Project

# An in-process run drops the modules that it imported, and compiled ones can't be loaded twice.
for module in ("plugin.controller", "policy.loading", "runner.conclusion"):
    import_module(f"pytest_evalgate.{module}")


@pytest.fixture
def project(pytester, monkeypatch, tmp_path):
    """An empty pytest project, with no other plugin loaded unless a run asks for it with -p."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    # pytester sets this only for a subprocess, and resuming would take it for a change.
    monkeypatch.setenv("PYTHONPATH", str(pytester.path))
    monkeypatch.setenv("OUTSIDE", str(tmp_path))
    return Project(pytester, tmp_path)


@pytest.fixture
def flight(project):
    return Flight(project)
