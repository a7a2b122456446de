"""Transforming and normalising rows in native code. See rows.c for the arrays' shapes."""

from collections.abc import Sequence

import numpy as np

from her.core.data import Array
from her.kernels.library import Library


def transform(
    library: Library,
    parts: Sequence[Array],
    mirrors: tuple[Array, Array, Array],
    mirrored: Array,
    rates: Array,
    distances: Array,
) -> Array:
    """The `parts` side by side, mirrored and shifted. `mirrors` has orders, scales and offsets."""
    readable = list(map(_readable, parts))
    x = np.empty((len(parts[0]), rates.shape[1]))
    columns, before = _columns(readable, x.shape[1]), np.empty(x.shape[1])
    library.transform_rows(
        *(columns.ctypes.data, len(parts), len(x)),
        *(len(mirrored), *(array.ctypes.data for array in (*mirrors, mirrored))),
        *(len(distances), *(array.ctypes.data for array in (rates, distances, before, x))),
    )
    return x


def normalise(
    library: Library,
    parts: Sequence[Array],
    width: int,
    differences: tuple[Array, Array],
    moments: tuple[int, int],
    limits: tuple[float, float],
) -> Array:
    """The `parts` have `width` columns in all. `moments` has the addresses of mean and std."""
    readable = list(map(_readable, parts))
    x = np.empty((len(parts[0]), len(differences[0])), np.float32)
    columns, scratch = _columns(readable, width), np.empty(x.shape[1] + width + 1)
    library.normalise_rows(
        *(columns.ctypes.data, len(parts), *x.shape),
        *(*(indices.ctypes.data for indices in differences), *moments, *limits),
        *(scratch.ctypes.data, x.ctypes.data),
    )
    return x


def _readable(x: Array) -> Array:
    """The kernels read floats and doubles, in rows that may lie any distance apart."""
    if x.dtype in (np.float64, np.float32) and x.strides[1] == x.itemsize and x.flags.aligned:
        return x
    return np.array(x, np.float64, order="C")


def _columns(parts: Sequence[Array], width: int) -> Array:
    """An array of the `Columns` of rows.c."""
    if sum(x.shape[1] for x in parts) != width or len(set(map(len, parts))) > 1:
        shapes = [x.shape for x in parts]
        raise ValueError(f"arrays of the shapes {shapes} do not make rows of {width} entries")
    return np.array(
        [(x.ctypes.data, x.strides[0], x.shape[1], x.itemsize) for x in parts], np.int64
    )
