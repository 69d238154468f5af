"""Documents by binary code, for looking up those within a Hamming radius of a query's."""

import dataclasses
import itertools
import math

import numpy as np
from numpy.typing import NDArray


@dataclasses.dataclass(frozen=True, eq=False)
class Buckets:
    bits: int
    members: dict[int, list[int]]

    def within(self, vector: NDArray[np.floating], radius: int) -> NDArray[np.intp]:
        """Probes each code that near, unless there are fewer buckets than such codes."""
        (code,), distances = _codes(vector[None]), range(min(radius, self.bits) + 1)
        if sum(math.comb(self.bits, each) for each in distances) < len(self.members):
            flips = (
                each for d in distances for each in itertools.combinations(range(self.bits), d)
            )
            near = [code ^ sum(1 << bit for bit in each) for each in flips]
        else:
            near = [other for other in self.members if (code ^ other).bit_count() <= radius]
        return np.array([row for each in near for row in self.members.get(each, ())], np.intp)


def to_buckets(vectors: NDArray[np.floating]) -> Buckets:
    members: dict[int, list[int]] = {}
    for row, code in enumerate(_codes(vectors)):
        members.setdefault(code, []).append(row)
    return Buckets(vectors.shape[1], members)


def _codes(vectors: NDArray[np.floating]) -> list[int]:
    packed = np.packbits(vectors > 0, axis=1, bitorder="little")
    return [int.from_bytes(row.tobytes(), "little") for row in packed]
