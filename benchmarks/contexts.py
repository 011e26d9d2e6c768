"""Counting contexts, against NumPy and KMC."""

import shutil
import subprocess
import tempfile
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np

import mmgrid as mg
from benchmarks import samples
from benchmarks.harness import Race, Skip, Study, data_file, optional, sized

BASES = np.frombuffer(b"ACGT", np.uint8)


def draw(n, size, dtype=np.uint8, zipf=False):
    """Return n codes below `size`: uniform, or with the frequencies of words."""
    rng = np.random.default_rng(0)
    if zipf:
        codes = ((size + 1.0) ** rng.random(n) - 1).astype(dtype)
    else:
        codes = rng.integers(size, size=n, dtype=dtype)
    codes[:size] = np.arange(size)
    return codes


def genome(n):
    return BASES[draw(n, 4)].tobytes().decode()


def read_fasta(name):
    return "".join(data_file(name).read_text().splitlines()[1:])


def rolling_code(codes, order, size):
    n = len(codes) - order
    keys = codes[:n].astype(np.int64)
    for lag in range(1, order + 1):
        keys *= size
        keys += codes[lag : lag + n]
    return keys


def bincount(keys, order, size):
    return np.bincount(keys, minlength=size ** (order + 1)).reshape(-1, size)


def base_codes(text):
    """Return 0 to 3 for the bases, and 4 for anything else."""
    table = bytes(b"ACGT".find(byte) % 5 for byte in range(256))
    return np.frombuffer((text.encode() if isinstance(text, str) else text).translate(table), "u1")


class SeenRows:
    """The peers return a row for every state; mmgrid, for those that were seen."""

    def check(self, ours, theirs):
        np.testing.assert_array_equal(ours, theirs[theirs.any(axis=1)])


class Codes(SeenRows, Race):
    """Contexts of an array of integers, whose alphabet mmgrid has to find and NumPy is told."""

    cases = {
        "10^8 symbols, 4 letters, order 5": {"n": 10**8, "size": 4, "order": 5},
        "10^5 symbols, 4 letters, order 5": {"n": 10**5, "size": 4, "order": 5},
        "10^2 symbols, 4 letters, order 2": {"n": 100, "size": 4, "order": 2},
        "10^7 bits, order 12": {"n": 10**7, "size": 2, "order": 12},
        "10^7 int64, 20 letters, order 3": {"n": 10**7, "size": 20, "order": 3, "dtype": np.int64},
        "10^7 bytes, 256 letters, order 1": {"n": 10**7, "size": 256, "order": 1},
        "10^7 int64, 5,000 words, order 1": {
            "n": 10**7,
            "size": 5000,
            "order": 1,
            "dtype": np.int64,
            "zipf": True,
        },
    }
    peers = {"np.bincount": "numpy"}
    targets = {"10^8 symbols, 4 letters, order 5": 40}
    floor = "read"

    def prepare(self, n, size, order, **law):
        self.size, self.order = sized(size, 20), order
        self.x = draw(sized(n), self.size, **law)
        self.threads = ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS)

    def ours(self):
        return mg.count_contexts(self.x, self.order).counts

    def numpy(self):
        return bincount(rolling_code(self.x, self.order, self.size), self.order, self.size)

    def read(self):
        shares = np.array_split(self.x, numba.config.NUMBA_NUM_THREADS)
        return max(self.threads.map(np.max, shares)) if len(self.x) > 10**6 else self.x.max()


class Text(SeenRows, Race):
    """Contexts of DNA as text."""

    cases = {
        "string of 3*10^7, order 5": {"n": 3 * 10**7, "order": 5},
        "bytes of 5*10^6, order 8": {"n": 5 * 10**6, "order": 8, "form": str.encode},
        "SARS-CoV-2, order 3": {"name": "sars_cov_2.fa", "order": 3},
    }
    peers = {"np.bincount": "numpy"}

    def prepare(self, order, n=0, name="", form=str):
        self.x, self.order = form(read_fasta(name) if name else genome(sized(n))), order

    def ours(self):
        return mg.count_contexts(self.x, self.order, alphabet=mg.DNA).counts

    def numpy(self):
        return bincount(rolling_code(base_codes(self.x), self.order, 4), self.order, 4)


class Reads(SeenRows, Race):
    """Contexts of many short sequences, at order 3. NumPy joins them and counts in base 5."""

    cases = {
        "10^5 reads of 150": {"reads": 10**5, "length": 150},
        "10^6 reads of 12": {"reads": 10**6, "length": 12},
    }
    peers = {"np.bincount": "numpy"}

    def prepare(self, reads, length):
        text = genome(sized(reads, 20) * length)
        self.reads = [text[start : start + length] for start in range(0, len(text), length)]

    def ours(self):
        return mg.count_contexts(mg.Sequences(self.reads), 3, alphabet=mg.DNA).counts

    def numpy(self):
        counts = bincount(rolling_code(base_codes("-".join(self.reads)), 3, 5), 3, 5)
        return counts.reshape(5, 5, 5, 5)[:4, :4, :4, :4].reshape(-1, 4)


class Labels(SeenRows, Race):
    """Contexts of 12 labels, at order 2, against pandas' factorize and np.bincount."""

    cases = {
        "list of 10^6 strings": {"n": 10**6, "form": "list"},
        "10^7 categorical": {"n": 10**7, "form": "category"},
        "10^7 floats": {"n": 10**7, "form": "float"},
    }
    peers = {"pandas and NumPy": "numpy"}

    def prepare(self, n, form):
        self.pandas, codes = optional("pandas"), draw(sized(n), 12)
        names = np.array([f"state {code:02}" for code in range(12)], object)
        self.x = {
            "list": lambda: names[codes].tolist(),
            "category": lambda: self.pandas.Series(
                self.pandas.Categorical.from_codes(codes, names)
            ),
            "float": lambda: codes / 2,
        }[form]()

    def ours(self):
        return mg.count_contexts(self.x, 2).counts

    def numpy(self):
        if isinstance(self.x, self.pandas.Series):
            codes = self.x.array.codes
        else:
            x = np.array(self.x, object) if isinstance(self.x, list) else self.x
            codes = self.pandas.factorize(x, sort=True)[0]
        return bincount(rolling_code(codes, 2, 12), 2, 12)


class Deep(Race):
    """Contexts too many for a table, against np.unique of a rolling code."""

    cases = {
        "5*10^6 bases, order 20": {"n": 5 * 10**6, "size": 4, "order": 20},
        "2*10^7 of 5,000 words, order 3": {
            "n": 2 * 10**7,
            "size": 5000,
            "order": 3,
            "dtype": np.int64,
            "zipf": True,
        },
    }
    peers = {"np.unique": "numpy"}

    def prepare(self, n, size, order, **law):
        self.size, self.order = sized(size, 20), order
        self.x = draw(sized(n), self.size, **law)

    def ours(self):
        return mg.count_contexts(self.x, self.order)

    def numpy(self):
        return np.unique(rolling_code(self.x, self.order, self.size), return_counts=True)

    def check(self, ours, theirs):
        states, rows = ours.full
        prefixes = np.repeat(
            np.ravel_multi_index(states.T, [self.size] * self.order), np.diff(rows.starts)
        )
        np.testing.assert_array_equal(prefixes * self.size + rows.symbols, theirs[0])
        np.testing.assert_array_equal(rows.frequencies, theirs[1])


class Kmers(SeenRows, Race):
    """11-mers of a genome. KMC reads a FASTA file, works in memory and writes its database."""

    cases = {
        "5*10^6 bases of text": {"n": 5 * 10**6},
        "10^8 bases of text": {"n": 10**8},
        "5*10^6 bases from the file, through dnaio": {"n": 5 * 10**6, "from_file": True},
    }
    peers = {"KMC": "kmc"}
    targets = {"5*10^6 bases of text": 2, "10^8 bases of text": 2}
    floor = "read"

    def prepare(self, n, from_file=False):
        self.folder, self.k = tempfile.mkdtemp(), sized(11, 4)
        weakref.finalize(self, shutil.rmtree, self.folder)
        self.path, self.x = Path(self.folder, "genome.fa"), genome(sized(n))
        lines = (self.x[start : start + 80] for start in range(0, len(self.x), 80))
        self.path.write_text("\n".join((">genome", *lines, "")))
        self.bytes = np.frombuffer(self.x.encode(), np.uint8)
        if from_file:
            self.x = mg.Sequences(self.records)

    def records(self):
        with optional("dnaio").open(self.path) as reader:
            yield from reader

    def ours(self):
        return mg.count_contexts(self.x, self.k - 1, alphabet=mg.DNA).counts

    def read(self):
        return samples.read(self.bytes)

    def kmc(self):
        threads = f"-t{numba.config.NUMBA_NUM_THREADS}"
        options = [f"-k{self.k}", threads, "-fm", "-b", "-r", "-ci1", "-cs4294967295"]
        self.call("kmc", *options, self.path.name, "counts", ".")

    def check(self, ours, theirs):
        self.call("kmc_tools", "transform", "counts", "dump", "dump.txt")
        fields = Path(self.folder, "dump.txt").read_bytes().split()
        kmers = base_codes(b"".join(fields[::2])).reshape(-1, self.k)
        table = np.zeros([4] * self.k, np.int64)
        table[tuple(kmers.T)] = list(map(int, fields[1::2]))
        super().check(ours, table.reshape(-1, 4))

    def call(self, program, *arguments):
        if not shutil.which(program):
            raise Skip(f"{program} is not installed")
        subprocess.run([program, *arguments], cwd=self.folder, check=True, capture_output=True)


class ExtraMemory(Study):
    """Peak allocation while counting 10^8 symbols at order 5, as a share of the input's size."""

    cases = {
        "uint8": {"make": lambda n: draw(n, 4)},
        "string": {"make": genome},
        "int64": {"make": lambda n: draw(n, 4, np.int64)},
    }
    targets = dict.fromkeys(cases, "at most 0.1")

    def measure(self, make):
        x = make(sized(10**8))
        mg.count_contexts(x[: 10**6], 5)
        tracemalloc.start()
        mg.count_contexts(x, 5)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / getattr(x, "nbytes", len(x))
