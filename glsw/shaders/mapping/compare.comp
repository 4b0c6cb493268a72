#version 430 core
// A thread for each of compare.glsl's tasks.
#include "compute.glsl"
#include "compare.glsl"

layout(std430, binding = 0) writeonly buffer Results { uvec4 results[]; };

void main() {
    uint number = GROUP * THREADS + THREAD;
    results[number] = answer(number);
}
