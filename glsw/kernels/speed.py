"""Whether a GPU is quicker than the CPU. One that is built into a laptop's processor may not be."""

import numpy as np

from glsw.buffers.device import Device
from glsw.errors import DeviceMemoryError, ShaderError
from glsw.host.scheduling.parts import Pieces
from glsw.host.scoring.profiles import Profiles
from glsw.kernels.engine import SECONDS_WORTH_TUNING, Engine
from glsw.threads import core_count

LEAST_TIMED_CELLS = 10**9  # a smaller search would not win back the time of a trial
_CELLS_PER_CORE = 15e9  # a second: half of what AVX2 does, as two "cores" often share one
_SUBJECTS, _LETTERS, _FIRST_ROWS = 8192, 128, 256
_TRIAL_SECONDS = 0.15  # long enough for a GPU to leave its idle clock


def software_objection(device: Device) -> str:
    return "there is no GPU, and software OpenGL is slower" if device.is_software else ""


def speed_objection(engine: Engine, cells: int) -> str:
    """A GPU may be slow only in 16 bits, so it is tuned before it loses a long search."""
    reason = _slowness(engine)
    is_long = cells > SECONDS_WORTH_TUNING * core_count() * _CELLS_PER_CORE
    return _slowness(engine) if reason and is_long and engine.tune() else reason


def _slowness(engine: Engine) -> str:
    """It scans ever more made-up rows, until it has shown the CPU's speed or had its time."""
    costs, wanted, numbers = engine.costs, core_count() * _CELLS_PER_CORE, np.arange(_SUBJECTS)
    letters = np.tile(np.frombuffer(b"ACGT", np.uint8), _SUBJECTS * _LETTERS // 4)
    pieces = Pieces(letters, numbers * _LETTERS, 0 * numbers + _LETTERS, numbers)
    try:
        resident = engine.scheduler.run(engine.kernel.load(pieces))
        try:
            rows, speed, deadline = _FIRST_ROWS, 0.0, engine.clock() + _TRIAL_SECONDS
            while speed < wanted and (started := engine.clock()) < deadline:
                profiles = Profiles.of(costs, [np.zeros(rows, np.uint8)])
                engine.scheduler.run(resident.scan(profiles, engine.workspace, False))
                speed = max(speed, rows * len(letters) / (engine.clock() - started))
                rows *= 2
        finally:
            resident.release()
    except (DeviceMemoryError, ShaderError):  # the search knows what to do about these
        return ""
    if speed >= wanted:
        return ""
    return (
        f"{engine.device_name} is slower, at {speed / 1e9:,.0f} GCUPS. --device gl uses it anyway"
    )
