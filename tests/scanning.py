"""Runs one engine on plain strings."""

from contextlib import contextmanager

import numpy as np

from glsw.host.scoring.profiles import Costs, Profiles
from glsw.host.scoring.scores import Thresholds
from glsw.host.sequences import SequenceSet
from glsw.kernels.engine import Engine
from glsw.kernels.scanner import Scanner
from glsw.kernels.wavefront import WavefrontKernel
from glsw.kernels.wavefront_shapes import Half, variant_of
from glsw.options import DeviceOptions

KERNELS = ["diagonal", "tiled", "wavefront", "wavefront-half", "cpu"]


@contextmanager
def engine_of(device, kernel, scoring, budget_ms=250, variant=None, may_change=False, **options):
    """ "wavefront-half" is the 16-bit path: real on a GPU that has it, else emulated."""
    costs = scoring if isinstance(scoring, Costs) else Costs.of(scoring)
    name = "auto" if kernel == "cpu" else kernel.split("-")[0]
    options = DeviceOptions(kernel=name, frame_budget=budget_ms, **options)
    engine = Engine(None if kernel == "cpu" else device, costs, options, may_change)
    if kernel == "wavefront-half" and not device.half_float_extension:
        variant = variant or variant_of(device, Half.EMULATED, shuffle=False)
    elif kernel == "wavefront" and not may_change:
        variant = variant or variant_of(device, Half.NONE, engine.kernel.variant.shuffle)
    if variant and variant != engine.kernel.variant:
        engine.kernel = WavefrontKernel(engine._arena, costs, variant, budget_ms)
    try:
        yield engine
    finally:
        engine.close()
        device.memory_cap = None


def database_of(subjects):
    return SequenceSet.of(((f"s{n}", text) for n, text in enumerate(subjects)), "subjects")


def profiles_of(scoring, queries):
    return Profiles.of(Costs.of(scoring), [scoring.alphabet.encode(query) for query in queries])


def pairs_of(scoring, texts):
    queries, subjects = zip(*texts, strict=True)
    database = database_of(subjects)
    sides = database.letters, database.offsets[:-1], database.lengths()
    return profiles_of(scoring, queries).against(np.arange(len(queries)), *sides)


def scan_with(engine, scoring, queries, subjects, floor=1, best=0):
    scanner = Scanner(engine, database_of(subjects))
    thresholds = Thresholds(np.full(len(queries), floor), best)
    try:
        found = scanner.scan(profiles_of(scoring, queries), thresholds)
    finally:
        scanner.release()
    return found.dense(len(queries), len(subjects))


def scan(device, kernel, scoring, queries, subjects, **options):
    with engine_of(device, kernel, scoring, **options) as engine:
        return scan_with(engine, scoring, queries, subjects)
