"""SuperLU's order of minimum degree (Li, 2005). As a module, it runs in a process of its own."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import spilu

Rows = tuple[NDArray[np.float64], NDArray[np.uint32 | np.int64], NDArray[np.int64]]
"""A square matrix: its entries, their columns, and the first entry of each row."""


def minimum_degree(pattern: Rows) -> NDArray[np.intp]:
    """SciPy offers the order only with a decomposition, here an empty one on the diagonal."""
    size = len(pattern[2]) - 1
    dropped = spilu(
        sparse.csr_array(pattern, (size, size)).T,
        drop_tol=1,
        fill_factor=1,
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        relax=1,
        panel_size=1,
        options={"SymmetricMode": True},
    )
    return np.argsort(dropped.perm_c)


if __name__ == "__main__":
    from feint.solver.process import serve

    serve(minimum_degree)
