import re

import pytest

from mmgrid.__main__ import main


def test_the_main_job_prints_estimates_near_their_truths(capsys):
    main()
    printed = capsys.readouterr().out
    pairs = re.findall(r"(\d+\.\d{4}) +(\d+\.\d{4})$", printed, re.MULTILINE)
    assert len(pairs) == 7
    for estimate, truth in pairs:
        assert float(estimate) == pytest.approx(float(truth), rel=0.03)
    assert "parts found  [['00', '01'], ['10', '11']]" in printed
