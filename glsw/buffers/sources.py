"""Shader text: GLSL files from `glsw/shaders`, with `#include` and `#define` filled in."""

import re
from collections.abc import Mapping
from pathlib import Path

# By bare name, since users' shaders include them that way.
SHADERS = {path.name: path for path in (Path(__file__).parents[1] / "shaders").glob("*/*")}

Defines = Mapping[str, int]

_INCLUDE = re.compile(r'^#include "([\w./]+)"[ \t]*$', re.MULTILINE)
_VERSION = re.compile(r"^#version +(\d+)(.*\n)", re.MULTILINE)


def shader_source(file: str | Path, defines: Defines) -> str:
    """`file` is one of SHADERS, or an absolute path.

    A define named VERSION can raise the file's `#version`.
    """
    text = SHADERS.get(str(file), Path(file)).read_text(encoding="utf-8-sig", errors="replace")
    text = _INCLUDE.sub(lambda match: shader_source(match[1], {}), text)
    lines = "".join(f"#define {name} {int(value)}\n" for name, value in defines.items())

    def opening(match: re.Match[str]) -> str:
        return f"#version {max(int(match[1]), defines.get('VERSION', 0))}{match[2]}{lines}"

    return _VERSION.sub(opening, text, count=1)
