"""Run the asv suite and print its results as Markdown: ``python -m benchmarks.report``."""

import argparse
import itertools
import json
import math
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from . import harness, talk

ROOT = Path(__file__).parent.parent
LIBRARIES = ("numba", "numpy", "scipy", "boost-histogram")


def run(pattern):
    """Run the benchmarks that match; asv adds their results to those of the current commit."""
    asv = [sys.executable, "-m", "asv"]
    options = {"cwd": ROOT, "stdout": sys.stderr}
    subprocess.run([*asv, "machine", "--yes"], check=True, **options)
    selection = ["--python=same", "--set-commit-hash", commit(), "--bench", pattern]
    return subprocess.run([*asv, "run", "--show-stderr", *selection], **options).returncode


def commit():
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()


def read_results():
    """Return the machine, and each figure by benchmark name and the reprs of its parameters."""
    files = list(ROOT.glob(f".asv/results/*/{commit()[:8]}-*.json"))
    if not files:
        sys.exit("this commit has no results yet: run python -m benchmarks.report")
    saved = json.loads(max(files, key=os.path.getmtime).read_text())
    figures = {}
    for name, columns in saved["results"].items():
        entry = dict(zip(saved["result_columns"], columns, strict=False))
        combinations = itertools.product(*entry["params"])
        for parameters, value in zip(combinations, entry["result"] or (), strict=False):
            if value is not None and not math.isnan(value):
                figures[name, *parameters] = value
    return saved["params"], figures


def table(title, header, rows):
    if not rows:
        return ""
    lines = ["| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)]
    return f"## {title}\n\n" + "\n".join(lines) + "\n\n"


def digits(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds):
    return f"{digits(seconds)} s" if seconds >= 1 else f"{digits(seconds * 1e3)} ms"


def slide_table(figures):
    rows = []
    for row, (seconds, megabytes) in talk.SLIDE.items():
        names = ("time_it", "track_size", "peakmem_it")
        time, size, peak = (figures.get((f"talk.Slide.{name}", repr(row))) for name in names)
        if time and size and peak:
            operation, bins, n = row
            job = [operation, str(bins or ""), f"10^{round(math.log10(n))}"]
            ours = [f"{time:.2g}", megabytes, digits(size / 1e6), digits(peak / 1e6)]
            rows.append([*job, seconds, *ours])
    header = ["operation", "bins", "rows", "slide, s", "mmgrid, s"]
    header += ["slide's result, MB", "mmgrid's result, MB", "peak of the process, MB"]
    return table("Bacigál's table", header, rows)


def race_rows(name, race, figures):
    for case in race.cases:
        times = {
            side: figures.get((f"{name}.time_it", repr(case), repr(side))) for side in race.sides
        }
        if not (ours := times["mmgrid"]):
            continue
        peers = sorted((times[peer], peer) for peer in race.peers if times[peer])
        ratio = peers[0][0] / ours if peers else None
        yield [
            case,
            duration(ours),
            "; ".join(f"{peer}: {duration(time)}" for time, peer in peers),
            f"{digits(ratio)}x" if ratio else "",
            verdict(race.targets.get(case), race.target_peer, times, ratio),
            *([f"{ours / times['floor']:.1f}x" if times["floor"] else ""] if race.floor else []),
        ]


def verdict(target, peer, times, ratio):
    if not target:
        return ""
    text = f"{target:g}x"
    if peer:
        ratio = times[peer] and times[peer] / times["mmgrid"]
        text += f" {peer}" + (f": {digits(ratio)}x" if ratio else "")
    return text + (", **missed**" if ratio and ratio < target else "")


def study_rows(name, study, figures):
    for case in study.cases:
        if (value := figures.get((f"{name}.track_it", repr(case)))) is not None:
            yield [
                case,
                f"{value:.4g}" if value > 2 else f"{round(value, 4):.10g}",
                study.targets.get(case, ""),
            ]


def render(machine, figures):
    versions = ", ".join(f"{library} {metadata.version(library)}" for library in LIBRARIES)
    text = f"{machine['cpu']}, {machine['num_cpu']} cores; {versions}.\n\n" + slide_table(figures)
    for name, race in harness.discover(harness.Race).items():
        header = ["case", "mmgrid", "peers", "ratio", "target"]
        header += ["over the floor"] if race.floor else []
        text += table(title(race), header, list(race_rows(name, race, figures)))
    for name, study in harness.discover(harness.Study).items():
        header = ["case", study.unit or "figure", "target"]
        text += table(title(study), header, list(study_rows(name, study, figures)))
    return text.rstrip()


def title(suite):
    return suite.__doc__.splitlines()[0].rstrip(".")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default=".", help="run only matching benchmarks")
    parser.add_argument("--no-run", action="store_true", help="only print this commit's results")
    arguments = parser.parse_args()
    status = 0 if arguments.no_run else run(arguments.pattern)
    print(render(*read_results()))
    sys.exit(status)


if __name__ == "__main__":
    main()
