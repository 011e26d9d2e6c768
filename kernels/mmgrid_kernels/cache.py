"""The on-disk cache of compiled kernels: one self-checking file for each signature and mode.

Numba's own cache keeps an index that processes race on, and misses edits to a callee in another
file. Here a file's name is a hash of all that its code depends on, so there is no index and no
stale entry. A file that is missing, damaged or unwritable only costs a compilation. The folder is
Numba's: ``NUMBA_CACHE_DIR``, else ``__pycache__``, else the user's cache folder.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^from mmgrid_kernels(?:\.(\w+) import| import (\([^)]*\)|.*))", re.MULTILINE)
_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def source_hash(path: Path) -> str:
    """Hash a source file together with every kernel module that it imports, however indirectly."""
    source = path.read_text(encoding="utf-8")
    names = re.findall(r"\w+", " ".join(map(" ".join, _IMPORT.findall(source))))
    modules = (_PACKAGE / f"{name}.py" for name in names)
    hashes = [source_hash(module) for module in modules if module.exists()]
    return hashlib.sha256("".join([source, *hashes]).encode()).hexdigest()


class SignatureCache(NullCache):
    """What a Numba dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, function: Callable[..., Any], source: str) -> None:
        self._name = f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}"
        self._source = source
        try:
            self._store = CompileResultCacheImpl(function)
        except RuntimeError:  # no folder is writable
            self._store = None

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self._store is None:
            return None
        try:
            content = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        rtsys.initialize(context)  # all that loaded code needs; the compiler's tables are slow
        return self._store.rebuild(context, pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._store is None or not self._store.check_cachable(result):
            return
        path = self._path(signature, result.codegen)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        payload = dumps(self._store.reduce(result))
        with contextlib.suppress(OSError):
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = (
            self._source,
            [str(argument) for argument in signature],
            codegen.magic_tuple(),
            [getattr(numba.config, setting) for setting in _SETTINGS],
            (sys.version, numba.__version__, np.__version__),
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
        return Path(self._store.locator.get_cache_path(), f"{self._name}.{digest}.kernel")
