"""Runs one engine on plain strings."""

from contextlib import contextmanager

import numpy as np

from glsw.host.scores import Wanted
from glsw.host.sequences import SequenceSet
from glsw.kernels.engine import Engine
from glsw.kernels.protocol import Costs
from glsw.kernels.scanner import Scanner
from glsw.kernels.wavefront import WavefrontKernel
from glsw.kernels.wavefront_shapes import Half, variant_of

KERNELS = ["diagonal", "tiled", "wavefront", "wavefront-half", "cpu"]


@contextmanager
def engine_of(device, kernel, scoring, budget_ms=250, variant=None, **options):
    """ "wavefront-half" is the 16-bit path: real on a GPU that has it, else emulated."""
    costs = Costs.of(scoring)
    name = kernel.split("-")[0]
    engine = Engine(None if kernel == "cpu" else device, costs, budget_ms, name, **options)
    if kernel == "wavefront-half" and not device.half_float_extension:
        variant = variant or variant_of(device, Half.EMULATED, shuffle=False)
    elif kernel == "wavefront":
        variant = variant or variant_of(device, Half.NONE, engine.kernel.variant.shuffle)
    if variant and variant != engine.kernel.variant:
        engine.kernel = WavefrontKernel(engine._arena, costs, variant)
    try:
        yield engine
    finally:
        engine.close()
        device.memory_cap = None


def database_of(subjects):
    return SequenceSet.of(((f"s{n}", text) for n, text in enumerate(subjects)), "subjects")


def scan_with(engine, scoring, queries, subjects, wanted=None):
    scanner = Scanner(engine, database_of(subjects))
    codes = [scoring.alphabet.encode(query) for query in queries]
    try:
        found = scanner.scan(codes, [wanted or Wanted()] * len(queries))
    finally:
        scanner.release()
    scores = np.zeros((len(queries), len(subjects)), np.int64)
    for row, (indices, values) in zip(scores, found, strict=True):
        row[indices] = values
    return scores


def scan(device, kernel, scoring, queries, subjects, **options):
    with engine_of(device, kernel, scoring, **options) as engine:
        return scan_with(engine, scoring, queries, subjects)
