import numpy as np
import pytest

from glsw.buffers.contexts import open_device
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import Costs
from glsw.kernels.cpu import aligner, kernel


def pytest_sessionstart():
    """Otherwise whichever test came first would see the CPU engine being compiled."""
    kernel.CpuKernel(Costs.of(Scoring()))._test_once(np.int16, bounded=False)
    for kind in np.int16, np.int32:
        aligner._test_once(lambda: False, kind)


@pytest.fixture(scope="module")
def device():
    """A missing OpenGL driver is a failure, never a skip."""
    opened = open_device()
    yield opened
    assert opened.allocated_bytes == 0
    opened.close()


def pytest_report_header():
    opened = open_device()
    opened.close()
    return f"OpenGL: {opened.name}, {opened.driver}"
