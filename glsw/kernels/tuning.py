"""Chooses the wavefront kernel's number type and shapes by timing them, once for each driver.

A driver may offer 16-bit floats without being faster at them, and tells nothing of its registers.
"""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from glsw.buffers.device import Device
from glsw.buffers.memory import Arena
from glsw.buffers.sources import shader_source
from glsw.errors import OptionError, ShaderError
from glsw.host.io.cache import cache_folder
from glsw.host.io.output import replacing
from glsw.host.scheduling.parts import Pieces
from glsw.host.scheduling.scheduler import Scheduler
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import Costs, Profiles
from glsw.kernels.wavefront import ResidentTracks, WavefrontKernel
from glsw.kernels.wavefront_shapes import Shape, Variant, variants_for

Rates = dict[str, float]  # GCUPS, by `rate_name`

_CLEAR_WIN = 1.15  # anything less may be noise, or may not hold for real sequences
_LEAST_SECONDS = 0.04  # of a timed scan; each has about 1 ms of fixed cost
_ROUNDS = 3
_ROWS = 768  # whole strips in every rival shape
_SUBJECT_LETTERS = 256
_FIRST_LETTERS, _MOST_LETTERS, _MOST_QUERIES = 1 << 14, 1 << 26, 64


def rate_name(variant: Variant, shape: Shape, bounded: bool) -> str:
    return f"{16 if variant.half else 32}-bit {'bound' if bounded else 'exact'}, {shape.rows} rows"


def tuned(variants: list[Variant], rates: Rates) -> list[Variant]:
    """The same variants, reshaped and reordered wherever `rates` show a clear win."""

    def rate(variant: Variant, shape: Shape, bounded: bool) -> float:
        return rates.get(rate_name(variant, shape, bounded), 0)

    def shapes(variant: Variant, bounded: bool) -> tuple[Shape, ...]:
        usual = variant.shapes_for(bounded)
        best = max(variant.rivals(bounded), key=lambda shape: rate(variant, shape, bounded))
        if not 0 < _CLEAR_WIN * rate(variant, usual[0], bounded) <= rate(variant, best, bounded):
            return usual
        return best, *(shape for shape in usual if shape.rows < best.rows)

    def reshaped(variant: Variant) -> Variant:
        exact, bound = shapes(variant, False), shapes(variant, True)
        if (exact, bound) == (variant.shapes, variant.shapes_for(True)):
            return variant
        return replace(variant, shapes=exact, bound_shapes=bound)

    def speed(variant: Variant) -> float:
        """Of one scan of each kind. Where the bound does not work, the exact scan stands in."""
        exact, bound = (rate(variant, variant.shapes_for(b)[0], b) for b in (False, True))
        return exact and 1 / (1 / exact + 1 / (bound or exact))

    variants = [reshaped(variant) for variant in variants]
    if 0 < _CLEAR_WIN * speed(variants[0]) <= speed(variants[-1]):  # the last has 32 bits
        variants.sort(key=lambda variant: bool(variant.half))
    return variants


def cached_rates(device: Device) -> Rates:
    with suppress(OSError, ValueError):
        rates = json.loads(_cache_file(device).read_bytes())
        if isinstance(rates, dict) and all(type(r) is float and r > 0 for r in rates.values()):
            return rates
    return {}


def time_wavefront(
    device: Device, budget_ms: float, workspace: int, should_stop: Callable[[], bool]
) -> Rates:
    """Time each number type in its rival shapes, and cache the rates. Faulty ones have none."""

    def new_scheduler() -> Scheduler:
        scheduler = Scheduler(device.finish, budget_ms)
        scheduler.should_stop = should_stop
        return scheduler

    costs, timed = Costs.of(Scoring()), set()
    rates: Rates = {}
    for variant in variants_for(device, costs):
        if variant.half not in timed:
            with suppress(ShaderError), Arena(device) as arena:
                kernel = WavefrontKernel(arena, costs, variant, budget_ms)
                rates |= _rates_of(kernel, workspace, new_scheduler)
                timed.add(variant.half)
    with suppress(OSError, OptionError), replacing(_cache_file(device)) as file:
        file.write(json.dumps(rates).encode())
    return rates


def _cache_file(device: Device) -> Path:
    facts = device.name, device.driver, shader_source("wavefront.comp", {})
    return cache_folder("timings") / hashlib.sha256(repr(facts).encode()).hexdigest()


def _rates_of(
    kernel: WavefrontKernel, workspace: int, new_scheduler: Callable[[], Scheduler]
) -> Rates:
    """All shapes do the same job, in turns, so that a change of clock speed favours none."""
    # What a scheduler has learnt of a fast shape would overrun the budget with a slow one.
    schedulers: dict[tuple[Shape, bool], Scheduler] = {}
    for bounded in (False, True):
        for shape in kernel.variant.rivals(bounded):
            with suppress(ShaderError):
                kernel.prove(shape, bounded)
                schedulers[shape, bounded] = new_scheduler()

    def seconds(resident: ResidentTracks, profiles: Profiles, shape: Shape, bounded: bool) -> float:
        started = time.perf_counter()
        schedulers[shape, bounded].run(resident.scan_in(shape, profiles, workspace, bounded))
        return time.perf_counter() - started

    loader, usual = new_scheduler(), next(iter(schedulers))
    jobs = list(_sizes(min(_MOST_LETTERS, kernel.part_letters(workspace))))
    for letters, queries in jobs:
        pieces, profiles = _made_up(kernel.costs, letters, queries)
        resident = loader.run(kernel.load(pieces))
        try:
            # A first scan also pays for memory, so it takes a second to show that a job is long.
            is_long = all(seconds(resident, profiles, *usual) >= _LEAST_SECONDS for _ in range(2))
            if is_long or (letters, queries) == jobs[-1]:
                times = [
                    [seconds(resident, profiles, *key) for key in schedulers]
                    for _ in range(_ROUNDS)
                ]
                break
        finally:
            resident.release()
    rates = len(profiles.rows) * pieces.letter_count / np.min(times, axis=0) / 1e9
    names = (rate_name(kernel.variant, *key) for key in schedulers)
    return dict(zip(names, rates.tolist(), strict=True))


def _sizes(most_letters: int) -> Iterator[tuple[int, int]]:
    """Letters and queries, each time twice the cells. Letters go first, as they fill a device."""
    letters, queries = _FIRST_LETTERS, 1
    while queries <= _MOST_QUERIES:
        yield letters, queries
        if 2 * letters <= most_letters:
            letters *= 2
        else:
            queries *= 2


def _made_up(costs: Costs, letters: int, queries: int) -> tuple[Pieces, Profiles]:
    """Varied letters, since lanes that all read one row of the profile would be too quick."""
    noise = np.frombuffer(hashlib.shake_128().digest(_FIRST_LETTERS), np.uint8) % 20
    some = np.frombuffer(b"ACDEFGHIKLMNPQRSTVWY", np.uint8)[noise]
    numbers = np.arange(letters // _SUBJECT_LETTERS)
    starts, lengths = numbers * _SUBJECT_LETTERS, np.full_like(numbers, _SUBJECT_LETTERS)
    pieces = Pieces(np.tile(some, letters // len(some)), starts, lengths, numbers)
    return pieces, Profiles.of(costs, [noise[-_ROWS:]] * queries)
