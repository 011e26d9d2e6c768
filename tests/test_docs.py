"""Every example and every block of Python in the manual runs."""

import re
import runpy
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


@pytest.fixture(autouse=True)
def _scratch_folder_and_no_window(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Blank lines in front make a traceback give the page's own line numbers.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, page, "exec"), namespace)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("docs/examples/*.py")), ids=lambda path: path.name
)
def test_example_prints_or_draws(path, capsys, tmp_path):
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out or any(tmp_path.iterdir())
