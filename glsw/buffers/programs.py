"""Shaders: GLSL files from `glsw/shaders`, with `#include` and `#define`, compiled on a device."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glsw.buffers.memory import Arena
from glsw.errors import ShaderError

if TYPE_CHECKING:
    import moderngl

SHADERS = Path(__file__).parent.parent / "shaders"
MAX_GROUPS_PER_DISPATCH = 65_535  # the least that OpenGL promises

Defines = Mapping[str, int]

_INCLUDE = re.compile(r'^#include "([\w./]+)"[ \t]*$', re.MULTILINE)
_VERSION = re.compile(r"^#version .*\n", re.MULTILINE)


def shader_source(file: str | Path, defines: Defines) -> str:
    """`file` is a name in `glsw/shaders`, or an absolute path."""
    text = (SHADERS / file).read_text(encoding="utf-8-sig", errors="replace")
    text = _INCLUDE.sub(lambda match: shader_source(match[1], {}), text)
    lines = "".join(f"#define {name} {int(value)}\n" for name, value in defines.items())
    return _VERSION.sub(lambda match: match[0] + lines, text, count=1)


class _Program:
    _program: "moderngl.Program | moderngl.ComputeShader"

    def set(self, **uniforms: object) -> None:
        """Compilers drop the uniforms that a variant does not use, so those are passed over."""
        for name, value in uniforms.items():
            uniform: Any = self._program.get(name, None)
            if uniform is not None:
                uniform.value = value


class FragmentProgram(_Program):
    """A fragment shader that runs once for each texel of the viewport."""

    def __init__(self, arena: Arena, file: str | Path, defines: Defines) -> None:
        context = arena.device.context
        sources = shader_source("cover.vert", {}), shader_source(file, defines)
        program = _compiled(arena, file, context.program, *sources)
        self._program = program
        self._triangle = context.vertex_array(program, [])
        arena.callback(self._triangle.release)

    def draw(self, target: "moderngl.Framebuffer", viewport: tuple[int, int, int, int]) -> None:
        target.viewport = viewport
        target.use()
        self._triangle.render(vertices=3)


class ComputeProgram(_Program):
    """A compute shader whose work group is number `firstGroup + gl_WorkGroupID.x`."""

    _program: "moderngl.ComputeShader"

    def __init__(self, arena: Arena, file: str, defines: Defines) -> None:
        self._context = arena.device.context
        source = shader_source(file, defines)
        self._program = _compiled(arena, file, self._context.compute_shader, source)

    def run(self, start: int, stop: int) -> None:
        """Run groups `start` to `stop`. Whatever comes next sees their writes."""
        for first in range(start, stop, MAX_GROUPS_PER_DISPATCH):
            self.set(firstGroup=first)
            self._program.run(min(stop - first, MAX_GROUPS_PER_DISPATCH))
        self._context.memory_barrier()


def _compiled(arena: Arena, file: str | Path, build: Any, *sources: str) -> Any:
    import moderngl

    try:
        program = build(*sources)
    except moderngl.Error as error:
        log = [line.strip() for line in str(error).splitlines() if line.strip()]
        cause = next((line for line in log if "error" in line.lower()), log[-1])
        raise ShaderError(
            f"{Path(file).name} does not compile on {arena.device.name}: {cause}"
        ) from error
    arena.callback(program.release)
    return program
