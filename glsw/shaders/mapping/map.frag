#version 330 core
// A fragment for each of map.glsl's tasks.
#include "map.glsl"

out uvec4 result;

void main() { result = answer(uint(gl_FragCoord.y) * uint(THREADS) + uint(gl_FragCoord.x)); }
