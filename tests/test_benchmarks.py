"""Every benchmark runs once, tiny, with its result checked against its peers'."""

import contextlib
import math

import pytest

from benchmarks import harness, report, talk


def cases(kind):
    return [
        pytest.param(suite, case, id=f"{name}[{case}]")
        for name, suite in harness.discover(kind).items()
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


@pytest.mark.parametrize("row", talk.SLIDE, ids=str)
def test_slide(row):
    slide = talk.Slide()
    slide.setup(row)
    slide.time_it(row)
    slide.peakmem_it(row)
    assert slide.track_size(row) > 0


def test_report_divides_by_the_fastest_peer_and_marks_a_miss():
    class Job(harness.Race):
        cases = {"big": {}}
        peers = {"slow": "a", "fast": "b"}
        targets = {"big": 4}

    times = {"mmgrid": 0.5, "slow": 9.0, "fast": 1.5}
    figures = {("m.Job.time_it", "'big'", repr(side)): time for side, time in times.items()}
    assert list(report.race_rows("m.Job", Job, figures)) == [
        ["big", "500 ms", "fast: 1.5 s; slow: 9 s", "3x", "4x, **missed**"]
    ]
    Job.target_peer = "slow"
    assert next(report.race_rows("m.Job", Job, figures))[-2:] == ["3x", "4x slow: 18x"]
