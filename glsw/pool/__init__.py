"""Search on the idle GPUs of many machines."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from glsw.errors import DeviceError

_PACKAGES = ("distributed", "cryptography", "locket", "psutil")


def require_extra(what: str) -> None:
    """A pool needs packages that a plain install leaves out."""
    if missing := [name for name in _PACKAGES if find_spec(name) is None]:
        raise DeviceError(
            f'{what} needs the package {missing[0]}. In glsw\'s folder, run: pip install ".[pool]"'
        )


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Dask logs a traceback for each event that a pool takes in its stride."""
    names = () if "DASK_LOGGING__DISTRIBUTED" in os.environ else ("distributed", "tornado")
    loggers = [logging.getLogger(name) for name in logging.root.manager.loggerDict.copy()]
    levels = {each: each.level for each in loggers if each.name.partition(".")[0] in names}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
