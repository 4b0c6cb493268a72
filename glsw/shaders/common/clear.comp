#version 430 core
// Zeroes the first words of a buffer.
layout(local_size_x = 256) in;

layout(std430, binding = 0) writeonly buffer Words { uint words[]; };

uniform uint wordCount;

void main() {
    uint stride = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    for (uint at = gl_GlobalInvocationID.x; at < wordCount; at += stride) words[at] = 0u;
}
