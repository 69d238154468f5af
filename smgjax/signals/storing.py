"""A signal's arrays as plain NumPy arrays, which is how they are saved and sent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from smgjax.signals.contract import Arrays

_PARTS = ("data", "indices", "indptr", "shape")
_SAME_AS = "="
_FEW_BYTES = 2**12


def packed(arrays: Arrays, prefix: str = "") -> dict[str, NDArray[Any]]:
    found: dict[str, NDArray[Any]] = {}
    for name, value in arrays.items():
        if issparse(value):
            found |= {f"{prefix}{name}.{x}": np.asarray(getattr(value, x)) for x in _PARTS}
        else:
            found[prefix + name] = np.asarray(value)
    return found


def without_copies(arrays: Arrays) -> dict[str, NDArray[Any]]:
    """An array that comes again, as several signals' documents do, becomes its first name."""
    firsts: dict[Any, str] = {}
    found = {}
    for name, array in arrays.items():
        first = firsts.setdefault(
            (array.ctypes.data, array.shape, array.strides, array.dtype), name
        )
        if first == name or array.nbytes < _FEW_BYTES:
            found[name] = array
        else:
            found[name + _SAME_AS] = np.frombuffer(first.encode(), np.uint8)
    return found


def with_copies(arrays: Arrays) -> dict[str, NDArray[Any]]:
    return {
        name.removesuffix(_SAME_AS): arrays[x.tobytes().decode()] if name.endswith(_SAME_AS) else x
        for name, x in arrays.items()
    }


def unpacked(arrays: Arrays, prefix: str = "") -> dict[str, Any]:
    """Those under the prefix. The kernels trust a matrix's indices, so these are checked here."""
    own = {n.removeprefix(prefix): x for n, x in arrays.items() if n.startswith(prefix)}
    matrices = {each.removesuffix(".indptr") for each in own if each.endswith(".indptr")}
    found = {}
    for key, value in own.items():
        if (name := key.rpartition(".")[0]) not in matrices:
            found[key] = value
        elif name not in found:
            *parts, shape = (own[f"{name}.{part}"] for part in _PARTS)
            found[name] = csr_array(tuple(parts), shape=tuple(shape))
            found[name].check_format()
    return found
