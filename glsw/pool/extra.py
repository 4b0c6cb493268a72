"""A pool needs packages that a plain install leaves out."""

from importlib.util import find_spec

from glsw.errors import DeviceError

_PACKAGES = ("distributed", "cryptography", "locket", "psutil")


def require_extra(what: str) -> None:
    if missing := [name for name in _PACKAGES if find_spec(name) is None]:
        raise DeviceError(
            f'{what} needs the package {missing[0]}. In glsw\'s folder, run: pip install ".[pool]"'
        )
