#version 330 core
// A fragment for each of compare.glsl's tasks.
#include "compare.glsl"

out uvec4 result;

void main() { result = answer(uint(gl_FragCoord.y) * uint(THREADS) + uint(gl_FragCoord.x)); }
