"""Every benchmark runs once, tiny, with its result checked against its peers'."""

import contextlib
import importlib
import inspect
import math
import pkgutil

import pytest

import benchmarks
from benchmarks import harness


def cases(kind):
    return [
        pytest.param(suite, case, id=f"{info.name}.{name}[{case}]")
        for info in pkgutil.iter_modules(benchmarks.__path__)
        for name, suite in vars(importlib.import_module(f"benchmarks.{info.name}")).items()
        if inspect.isclass(suite) and issubclass(suite, kind) and not inspect.isabstract(suite)
        for case in suite.cases
    ]


@pytest.fixture(autouse=True)
def _tiny(monkeypatch):
    monkeypatch.setattr(harness, "TINY", True)
    monkeypatch.delenv("MMGRID_DATA", raising=False)


@pytest.mark.parametrize(("suite", "case"), cases(harness.Race))
def test_race(suite, case):
    assert set(suite.targets) <= set(suite.cases)
    for side in suite.sides:
        with contextlib.suppress(harness.Skip):
            race = suite()
            race.setup(case, side)
            race.time_it(case, side)


@pytest.mark.parametrize(("suite", "case"), cases(harness.Study))
def test_study(suite, case):
    assert set(suite.targets) <= set(suite.cases)
    try:
        assert math.isfinite(suite().track_it(case))
    except harness.Skip as reason:
        pytest.skip(str(reason))
