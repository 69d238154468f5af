"""Signals as a user writes them."""

import zlib

import numpy as np

import smgjax


def _fit(data, damping):
    counts = (data.train.T @ data.train).toarray()
    return {"weights": counts / (counts.diagonal() + damping)}


TOGETHER = smgjax.Signal(
    "together",
    _fit,
    lambda arrays, histories: histories @ arrays["weights"],
    settings={"damping": 2.0},
)


def _noise(arrays, histories):
    seeds = (zlib.crc32(row.tobytes()) for row in histories.toarray() > 0)
    return np.stack([np.random.default_rng(seed).normal(size=histories.shape[1]) for seed in seeds])


NOISE = smgjax.Signal("noise", lambda data: {}, _noise)
