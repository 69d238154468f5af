"""A signal's arrays as plain NumPy arrays, which is how they are saved and sent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from smgjax.signals.contract import Arrays

_PARTS = ("data", "indices", "indptr", "shape")


def packed(arrays: Arrays, prefix: str = "") -> dict[str, NDArray[Any]]:
    found: dict[str, NDArray[Any]] = {}
    for name, value in arrays.items():
        if issparse(value):
            found |= {f"{prefix}{name}.{x}": np.asarray(getattr(value, x)) for x in _PARTS}
        else:
            found[prefix + name] = np.asarray(value)
    return found


def unpacked(arrays: Arrays, prefix: str = "") -> dict[str, Any]:
    """Those under the prefix. The kernels trust a matrix's indices, so these are checked here."""
    own = {n.removeprefix(prefix): x for n, x in arrays.items() if n.startswith(prefix)}
    for name in [each.removesuffix(".indptr") for each in own if each.endswith(".indptr")]:
        *parts, shape = (own.pop(f"{name}.{part}") for part in _PARTS)
        own[name] = csr_array(tuple(parts), shape=tuple(shape))
        own[name].check_format()
    return own
