#version 430 core
// Picks out the scores that can matter, so that the rest need not be read back. A group takes one
// stretch of one query's scores. The Nth best of its threads' maxima is no higher than the query's
// Nth best score, so it is a safe floor.
#include "compute.glsl"

layout(std430, binding = 0) readonly buffer Scores { uvec4 scores[]; };
layout(std430, binding = 1) buffer Found {
    uint count, vectorsSeen;
    uvec2 found[];  // place in the table, score
};
layout(std430, binding = 2) readonly buffer Floors { uvec2 floors[]; };  // and the sure score
// Longer subjects must score more. These bytes give each vector's band of lengths, and how much.
layout(std430, binding = 3) readonly buffer Bands { uint bands[]; };
layout(std430, binding = 4) readonly buffer Surcharges { uint surcharges[]; };  // [query][band]

uniform uint vectorsPerQuery, stretches, capacity, bandCount;
uniform uint best;  // N, or 0 for all

shared uint maxima[THREADS];
shared uint lowest;

uint largest(uvec4 four) { return max(max(four.x, four.y), max(four.z, four.w)); }

void main() {
    uint query = GROUP / stretches, end = (query + 1u) * vectorsPerQuery;
    uint first = query * vectorsPerQuery + GROUP % stretches * THREADS + THREAD;
    uint stride = stretches * THREADS, mine = 0u;
    for (uint i = first; i < end && best > 0u; i += stride) mine = max(mine, largest(scores[i]));
    maxima[THREAD] = mine;
    if (THREAD == 0u) lowest = floors[query].x;
    memoryBarrierShared();
    barrier();

    if (mine >= floors[query].y) {
        uint atLeastMine = 0u;
        for (int other = 0; other < THREADS; other++) atLeastMine += uint(maxima[other] >= mine);
        if (atLeastMine >= best) atomicMax(lowest, mine);
    }
    memoryBarrierShared();
    barrier();

    uint vectorsRead = 0u;
    for (uint i = first; i < end; i += stride, vectorsRead++) {
        uvec4 four = scores[i];
        if (largest(four) < lowest) continue;
        uint vector = i - query * vectorsPerQuery, band = query * bandCount + BYTE_OF(bands, vector);
        uint enough = max(lowest, floors[query].x + BYTE_OF(surcharges, band));
        for (uint n = 0u; n < 4u; n++) {
            if (four[n] < enough) continue;
            uint place = atomicAdd(count, 1u);
            if (place < capacity) found[place] = uvec2(4u * i + n, four[n]);
        }
    }
    atomicAdd(vectorsSeen, vectorsRead);
}
