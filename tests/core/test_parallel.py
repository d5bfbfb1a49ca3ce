import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from mlutils.core.parallel import block_threads, row_blocks


def blas_threads():
    pools = threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


@pytest.mark.parametrize(("n", "width"), [(0, 5), (10, 7), (10, 1000), (1000, 3)])
def test_blocks_cover_each_row_once(n, width):
    rows = np.arange(n)
    assert [i for block in row_blocks(n, width, 20) for i in rows[block]] == list(rows)


def test_map_keeps_order_and_restores_blas_after_nesting_and_errors():
    with threadpool_limits(2):
        before = blas_threads()
        with (
            pytest.raises(KeyError),
            block_threads(9) as run,
            block_threads(9) as inner,
        ):
            assert list(run(abs, range(-9, 0))) == list(inner(int, range(9, 0, -1)))
            raise KeyError
        assert blas_threads() == before
