"""Exact Smith-Waterman search on any GPU with OpenGL 3.3 or later.

The names here are the whole public API. They load on first use, so that `glsw --help` is quick.
"""

import importlib
from typing import TYPE_CHECKING

from glsw.errors import DeviceError, GlswError, InputError, OptionError
from glsw.version import __version__

if TYPE_CHECKING:
    from glsw.align_api import align
    from glsw.api import Searcher, compare
    from glsw.host.hits import Hit
    from glsw.host.scoring import Scoring
    from glsw.mapping.api import MappedRead, Placement, map_reads
    from glsw.phylo.analysis import Posterior, sample_trees, score_tree

__all__ = [
    "DeviceError",
    "GlswError",
    "Hit",
    "InputError",
    "MappedRead",
    "OptionError",
    "Placement",
    "Posterior",
    "Scoring",
    "Searcher",
    "__version__",
    "align",
    "compare",
    "map_reads",
    "sample_trees",
    "score_tree",
]

_MODULES = {
    "Hit": "glsw.host.hits",
    "Scoring": "glsw.host.scoring",
    "Searcher": "glsw.api",
    "align": "glsw.align_api",
    "compare": "glsw.api",
    "MappedRead": "glsw.mapping.api",
    "Placement": "glsw.mapping.api",
    "map_reads": "glsw.mapping.api",
    "Posterior": "glsw.phylo.analysis",
    "sample_trees": "glsw.phylo.analysis",
    "score_tree": "glsw.phylo.analysis",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'glsw' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
