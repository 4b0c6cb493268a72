import pytest

from glsw.buffers.contexts import open_device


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
