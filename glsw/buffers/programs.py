"""Shaders, compiled on a device."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from glsw.buffers.device import MAX_GROUPS_PER_DISPATCH
from glsw.buffers.memory import Arena
from glsw.buffers.sources import Defines, shader_source

if TYPE_CHECKING:
    import moderngl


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
    program = arena.device.compile(Path(file).name, build, *sources)
    arena.callback(program.release)
    return program
