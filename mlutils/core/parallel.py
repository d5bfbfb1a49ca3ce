"""Work on a large array in row blocks, on as many threads as BLAS may use."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

Mapper = Callable[..., Iterator[Any]]

_limiting = Lock()


def row_blocks(n_rows: int, width: int, cells: int = 2**20) -> list[slice]:
    """Cut `n_rows` rows of `width` numbers into blocks of about `cells` numbers."""
    step = max(1, cells // max(width, 1))
    return [slice(at, min(at + step, n_rows)) for at in range(0, n_rows, step)]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def block_threads(n_blocks: int) -> Iterator[Mapper]:
    """Yield an ordered ``map`` whose threads take the place of BLAS's own.

    BLAS can only share out the matrix products, whereas a thread for each block
    also shares out the work between them. The number of threads follows BLAS's, so
    ``OMP_NUM_THREADS``, threadpoolctl and joblib's workers all govern it. The
    mapped function should release the GIL (NumPy, or Numba with ``nogil``).
    """
    # The limit is process-wide: only the outermost caller may set and restore it.
    if not _limiting.acquire(blocking=False):
        yield map
        return
    try:
        allowed = min((lib.num_threads for lib in _blas().lib_controllers), default=1)
        with _blas().limit(limits=1):
            if min(allowed, n_blocks) <= 1:
                yield map
            else:
                with ThreadPoolExecutor(min(allowed, n_blocks)) as pool:
                    yield pool.map
    finally:
        _limiting.release()


def small_matrices(side: int) -> AbstractContextManager[Any]:
    """Hold BLAS to one thread for a run of operations on matrices of this side.

    NumPy and SciPy each bring their own threads, which spin while they wait. On
    short calls that alternate between the two, that costs more than threads gain.
    """
    return block_threads(1) if side <= 1500 else nullcontext()
