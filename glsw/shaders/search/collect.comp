#version 430 core
// Picks out the scores that can matter, so that the rest need not be read back: a group a query.
// The Nth best of the threads' maxima is no higher than the Nth best score, so it is a safe floor.
#include "compute.glsl"

layout(std430, binding = 0) readonly buffer Scores { uvec4 scores[]; };
layout(std430, binding = 1) readonly buffer Floors { uint floors[]; };
layout(std430, binding = 2) writeonly buffer Found { uvec2 found[]; };   // slot, score
layout(std430, binding = 3) buffer Counts { uvec2 counts[]; };           // found, vectors read

uniform uint queryCount, vectorsPerQuery, capacity;
uniform uint best;  // N, or 0 for all

shared uint maxima[THREADS];
shared uint lowest;

uint largest(uvec4 four) { return max(max(four.x, four.y), max(four.z, four.w)); }

void main() {
    uint first = GROUP * vectorsPerQuery;
    uint mine = 0u;
    for (uint i = THREAD; i < vectorsPerQuery; i += THREADS) {
        mine = max(mine, largest(scores[first + i]));
    }
    maxima[THREAD] = mine;
    if (THREAD == 0u) lowest = floors[GROUP];
    memoryBarrierShared();
    barrier();

    uint atLeastMine = 0u;
    for (int other = 0; other < THREADS; other++) atLeastMine += uint(maxima[other] >= mine);
    if (best > 0u && atLeastMine >= best) atomicMax(lowest, mine);
    memoryBarrierShared();
    barrier();

    uint vectorsRead = 0u;
    for (uint i = THREAD; i < vectorsPerQuery; i += THREADS, vectorsRead++) {
        uvec4 four = scores[first + i];
        if (largest(four) < lowest) continue;
        for (uint n = 0u; n < 4u; n++) {
            if (four[n] < lowest) continue;
            uint place = atomicAdd(counts[GROUP].x, 1u);
            if (place < capacity) found[place * queryCount + GROUP] = uvec2(4u * i + n, four[n]);
        }
    }
    atomicAdd(counts[GROUP].y, vectorsRead);
}
