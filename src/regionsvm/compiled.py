"""Numba compilation with a cache that many jobs can share."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

# Reordering sums lets loops vectorise. Infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}
_ROW_OPERATIONS = hashlib.sha256(
    (Path(__file__).parent / "models" / "rows.py").read_bytes()
).hexdigest()


class _SharedCache(FunctionCache):
    def save_overload(self, signature: Any, data: Any) -> None:
        from filelock import FileLock

        # Two jobs that save different signatures at once would pick the same file name.
        with FileLock(Path(self.cache_path) / "numba.lock"):
            super().save_overload(signature, data)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # Numba watches only a function's own file, and `rows.py` is called from others.
        return (*super()._index_key(signature, codegen), _ROW_OPERATIONS)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first call. Callees must stand in the same file or in `models/rows.py`."""
    dispatcher = numba.njit(function, fastmath=_FAST_MATH, nogil=True, error_model="numpy")
    dispatcher._cache = _SharedCache(function)
    return dispatcher
