"""Which likelihood runs, and the check that a shader must pass first."""

import logging
from collections.abc import Callable
from math import sqrt
from random import Random

import numpy as np

from glsw.buffers.contexts import has_display
from glsw.buffers.device import Device
from glsw.buffers.memory import Arena
from glsw.errors import DeviceError, DeviceMemoryError, ShaderError
from glsw.phylo.chain import Chain
from glsw.phylo.compute_likelihood import ComputeLikelihood
from glsw.phylo.fragment_likelihood import FragmentLikelihood
from glsw.phylo.likelihood import Likelihood, NumpyLikelihood, slot_count
from glsw.phylo.models import Model
from glsw.phylo.options import Hardware
from glsw.phylo.patterns import Patterns
from glsw.phylo.tree import Tree

_log = logging.getLogger("glsw")

_KERNELS: dict[str, Callable[[Arena, Patterns, int, int, float], Likelihood]] = {
    "compute": ComputeLikelihood,
    "fragment": FragmentLikelihood,
}
# In taxa x patterns, from `sizes` in bench/phylo.py. Below these, compute gains too little to give
# up double precision for, and NumPy outruns fragment's draw for every node.
_SMALL = {"compute": 1_000, "fragment": 15_000}
_BYTES_PER_PARTIAL = 20
_CHECK_TOLERANCE = 0.005
_ROUNDING = 2e-8  # of float32, for each site and branch; it adds up over sites


def is_small_for(kernel: str, patterns: Patterns) -> bool:
    return patterns.states.size < _SMALL[kernel]


def open_likelihood(
    arena: Arena | None, patterns: Patterns, categories: int, chains: int, hardware: Hardware
) -> Likelihood:
    """On the arena's device. If OpenGL was not asked for, a failure leaves the work to NumPy."""
    if arena is not None:
        try:
            return _on_device(arena, patterns, categories, chains, hardware)
        except DeviceError as error:
            if hardware.needs_opengl:
                raise
            _log.warning("using the CPU: %s", error)
    return NumpyLikelihood(patterns, categories, chains)


def _on_device(
    arena: Arena, patterns: Patterns, categories: int, chains: int, hardware: Hardware
) -> Likelihood:
    device = arena.device
    device.memory_cap = hardware.device.gpu_memory
    budget_ms = hardware.device.budget_ms(has_display())
    kernel = _proven_kernel(device, hardware.kernel, categories, budget_ms)
    if not hardware.needs_opengl and is_small_for(kernel, patterns):
        _log.info("using the CPU: the alignment is small for the %s kernel", kernel)
        return NumpyLikelihood(patterns, categories, chains)
    needed = slot_count(patterns.taxa, chains) * len(patterns) * categories * _BYTES_PER_PARTIAL
    try:
        # Some drivers would spill into main memory, and crawl.
        if needed > (free := device.free_bytes() or needed):
            raise DeviceMemoryError(f"{device.name} has {free / 1e6:,.0f} MB free.")
        with Arena(device) as attempt:
            likelihood = _KERNELS[kernel](attempt, patterns, categories, chains, budget_ms)
            arena.callback(attempt.keep())
    except DeviceMemoryError as error:
        raise DeviceMemoryError(
            f"{error} The partial likelihoods need {needed / 1e6:,.0f} MB. "
            "Use fewer --runs or --chains, or --device cpu."
        ) from error
    noise = _ROUNDING * int(patterns.weights.sum()) * sqrt(2 * patterns.taxa)
    if noise > 0.1:
        _log.warning(
            "with this many sites, single precision may put log-likelihoods off by about %.1f. "
            "--device cpu works in double precision.",
            noise,
        )
    return likelihood


def _proven_kernel(device: Device, name: str, categories: int, budget_ms: float) -> str:
    if name == "compute" and not device.has_compute:
        raise DeviceError(
            f"compute needs OpenGL 4.3, but {device.name} is {device.driver}. "
            "Use --kernel fragment."
        )
    if name == "auto" and device.has_compute:
        try:
            _prove(device, "compute", categories, budget_ms)
        except ShaderError as error:
            _log.warning("%s; trying a slower kernel", error)
        else:
            return "compute"
    name = "fragment" if name == "auto" else name
    try:
        _prove(device, name, categories, budget_ms)
    except ShaderError as error:
        raise ShaderError(f"{error}. Use another --kernel, or --device cpu.") from error
    return name


def _prove(device: Device, kernel: str, categories: int, budget_ms: float) -> None:
    """Against NumPy, on trees that need rescaling, with ambiguity and extreme branches."""
    rng, taxa = Random(0), 40
    columns = [
        [rng.choice((1, 2, 4, 8, 1, 2, 4, 8, 5, 15)) for _ in range(taxa)] for _ in range(150)
    ]
    patterns = Patterns.of(np.array(columns + [[2] * taxa] * 30, np.uint8).T)
    alpha = 0.6 if categories > 1 else None
    model = Model((0.1, 0.3, 0.05, 0.02, 0.45, 0.08), (0.3, 0.25, 0.1, 0.35), None, alpha, 0.15)
    requests = []
    for number in range(2):
        tree = Tree.random(taxa, 0.0, rng)
        for node in range(1, len(tree.lengths)):
            tree.lengths[node] = rng.choice((1e-7, 0.003, 0.1, 0.6, 20.0, float(node < taxa)))
        requests.append(Chain(number, tree, model).whole_request())
    expected = NumpyLikelihood(patterns, categories, 2).evaluate(requests)
    with Arena(device) as arena:
        try:
            found = _KERNELS[kernel](arena, patterns, categories, 2, budget_ms).evaluate(requests)
        except (DeviceMemoryError, ShaderError):
            raise
        except DeviceError as error:
            raise ShaderError(f"the {kernel} kernel does not finish on {device.name}") from error
    if not np.allclose(found, expected, rtol=0, atol=_CHECK_TOLERANCE):
        raise ShaderError(
            f"the {kernel} kernel gives wrong likelihoods on {device.name} "
            f"({found[0]:.4f} and {found[1]:.4f} for {expected[0]:.4f} and {expected[1]:.4f})"
        )
