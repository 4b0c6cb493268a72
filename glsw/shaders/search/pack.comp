#version 430 core
// Lays the database's raw letters out in the tracks that wavefront.comp reads: a thread a word.
// A bundle is 2 x TRACKS subjects of about one length, side by side.
#include "compute.glsl"

layout(std430, binding = 0) readonly buffer Letters { uint letters[]; };
layout(std430, binding = 1) readonly buffer Codes { uint codes[]; };
layout(std430, binding = 2) readonly buffer Subjects { uvec2 subjects[]; };  // start, length
layout(std430, binding = 3) readonly buffer Bundles { uint firstWords[]; };
layout(std430, binding = 4) writeonly buffer Words { uint words[]; };
layout(std430, binding = 5) buffer Progress { uint groupsRun; };

uniform uint wordsPerTrack, bundleCount;

uint codeAt(uvec2 subject, uint column) {
    if (column >= subject.y) return uint(PADDING);
    return BYTE_OF(codes, BYTE_OF(letters, subject.x + column));
}

void main() {
    uint at = GROUP * THREADS + THREAD;
    uint track = at / wordsPerTrack, position = at % wordsPerTrack;
    if (THREAD == 0u) atomicAdd(groupsRun, 1u);
    if (track >= TRACKS) return;

    uint bundle = 0u;
    for (uint step = 1u << findMSB(bundleCount); step > 0u; step >>= 1) {
        if (bundle + step < bundleCount && firstWords[bundle + step] <= position) bundle += step;
    }
    uvec2 first = subjects[(bundle * TRACKS + track) * 2u];
    uvec2 second = subjects[(bundle * TRACKS + track) * 2u + 1u];
    uint column = 2u * (position - firstWords[bundle]);
    bool isLast = position + 1u == firstWords[bundle + 1u];
    words[at] = codeAt(first, column) | codeAt(second, column) << 8
              | codeAt(first, column + 1u) << 16 | codeAt(second, column + 1u) << 24
              | uint(isLast) << 7;
}
