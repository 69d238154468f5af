"""Digests of sparse matrices, which are the same on every platform and for every index type."""

import hashlib
from collections.abc import Iterable

from scipy.sparse import csr_array


def digest_of(header: str, matrices: Iterable[csr_array]) -> str:
    """Run folders store these, so the bytes that go in must never change."""
    digest = hashlib.sha256(header.encode())
    for each in matrices:
        for array, kind in ((each.indptr, "<i8"), (each.indices, "<i4"), (each.data, "<f4")):
            digest.update(array.astype(kind).tobytes())
    return digest.hexdigest()
