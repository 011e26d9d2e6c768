"""A pytest plugin, so that the package holds no test code."""

import numpy as np
import pytest

import mmgrid as mg


@pytest.fixture(autouse=True)
def _docstring_examples(request, doctest_namespace, monkeypatch):
    """Docstring examples know np and mg, and write their files to a temporary folder."""
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(np=np, mg=mg)
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
