#version 430 core
// The Gotoh matrix as a wavefront through the lanes of a work group.
//   track    two streams of subjects, end to end; a word holds two columns of both
//   segment  a range of words, on all TRACKS: one work group's share of the subjects
//   strip    LANES x ROWS rows of the queries, which lie end to end as well
// A lane keeps ROWS rows in registers and runs one word behind the lane above it, which hands it
// an edge. A strip leaves its bottom edge in memory for the next strip. A segment that ends inside
// a subject leaves its registers in memory for the next segment, which runs one pass later.
#if SHUFFLE
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#endif
#define HALF_EMULATED 3
#if HALF == 1
#extension GL_NV_gpu_shader5 : require
#elif HALF == 2
#extension GL_AMD_gpu_shader_half_float : require
#endif

#include "compute.glsl"
#include "exchange.glsl"
#include "wavefront_pair.glsl"

#define VECTORS (ROWS / ROWS_PER_VECTOR)
#define PROFILE_SIZE (LETTERS * VECTORS * LANES)

struct Segment {
    uint firstWord, wordCount, firstBundle;
    uint link, linkCount;  // its place in a chain of segments that share their subjects
    uint firstCarry;       // the chain's
};

layout(std430, binding = 0) readonly buffer Words { uint words[]; };
layout(std430, binding = 1) readonly buffer Segments { Segment segments[]; };
layout(std430, binding = 2) readonly buffer Profiles { uvec4 profiles[]; };
// For each lane of each strip: 2 x its query, plus 1 if it continues the lane before it.
layout(std430, binding = 3) readonly buffer Lanes { uint lanes[]; };
layout(std430, binding = 4) buffer Edges { Edge edges[]; };
layout(std430, binding = 5) buffer Carries { Stored carries[]; };
layout(std430, binding = 6) buffer Scores { uint scores[]; };
layout(std430, binding = 7) buffer Progress { uint stepsRun; };

uniform uint passNumber, wordsPerTrack, scoresPerQuery;
uniform uint gapFirst, gapExtend;
uniform uint zero;  // NVIDIA's compiler takes two instructions to set a register to a constant 0

shared uvec4 profile[PROFILE_SIZE];  // [letter][vector][lane]

Stored H[ROWS], E[ROWS];  // as whole words, or the compiler tracks each half, and copies them
Pair corner, best;

// h and f come in from the lane above, and go out to the lane below.
// Gaps open from `opening`, not from H: the two orders of adjacent gaps cost the same.
void column(uint firstLetter, uint secondLetter, uint lane, inout Pair h, inout Pair f) {
    Pair diagonalH = corner;
    corner = h;
    for (int vector = 0; vector < VECTORS; vector++) {
        uvec4 first = profile[firstLetter * (VECTORS * LANES) + lane + vector * LANES];
        uvec4 second = profile[secondLetter * (VECTORS * LANES) + lane + vector * LANES];
        for (int n = 0; n < ROWS_PER_VECTOR; n++) {
            int row = vector * ROWS_PER_VECTOR + n;
            Pair opening = max(matched(diagonalH, first, second, n), pairOf(E[row]));
            diagonalH = pairOf(H[row]);
            H[row] = stored(max(opening, f));
            best = raised(best, opening);
            opening -= costOf(gapFirst);
            E[row] = stored(max(pairOf(E[row]) - costOf(gapExtend), opening));
            f = max(f - costOf(gapExtend), opening);
        }
    }
    h = pairOf(H[ROWS - 1]);
}

void startSubjects() {
    for (int row = 0; row < ROWS; row++) H[row] = E[row] = Stored(zero);
    corner = best = Pair(0);
}

void report(uint scoreAt) {
    uvec2 pair = scoresOf(best);
    atomicMax(scores[scoreAt], pair.x);
    atomicMax(scores[scoreAt + 1u], pair.y);
}

void takeCarry(uint at) {
    for (int row = 0; row < ROWS; row++) {
        H[row] = carries[at + 2 * row * THREADS];
        E[row] = carries[at + (2 * row + 1) * THREADS];
    }
    corner = pairOf(carries[at + 2 * ROWS * THREADS]);
}

void leaveCarry(uint at) {
    for (int row = 0; row < ROWS; row++) {
        carries[at + 2 * row * THREADS] = H[row];
        carries[at + (2 * row + 1) * THREADS] = E[row];
    }
    carries[at + 2 * ROWS * THREADS] = stored(corner);
}

void main() {
    Segment segment = segments[GROUP];
    uint strip = passNumber - segment.link, lane = THREAD % LANES, track = THREAD / LANES;
    for (uint i = THREAD; i < PROFILE_SIZE; i += THREADS) {
        profile[i] = profiles[strip * PROFILE_SIZE + i];
    }
    memoryBarrierShared();
    barrier();

    uint laneNote = lanes[strip * LANES + lane];
    bool continues = (laneNote & 1u) != 0u;
    bool followsLane = continues && lane > 0u;
    bool readsEdge = continues && lane == 0u;
    bool writesEdge = lane == LANES - 1 && (lanes[strip * LANES + LANES] & 1u) != 0u;
    uint scoreAt = (laneNote >> 1) * scoresPerQuery + (segment.firstBundle * TRACKS + track) * 2u;
    // The strips that are in one chain at the same time are consecutive, so they never collide.
    uint carryAt = (segment.firstCarry + strip % segment.linkCount) * (2 * ROWS + 1) * THREADS;

    startSubjects();
    if (segment.link > 0u) takeCarry(carryAt + THREAD);

    uint start = track * wordsPerTrack + segment.firstWord;
    uint at = start - lane;
    uint nextWord = words[at];
    // The other lanes keep reading edge 0, which is zeros: a load in a branch cannot run ahead.
    uint edgeStride = uint(readsEdge), edgeAt = at * edgeStride;
    Edge handed = edges[0], fromStrip = edges[edgeAt];

    for (uint stepsLeft = segment.wordCount + (LANES - 1); stepsLeft > 0u; stepsLeft--, at++) {
        uint word = nextWord;
        nextWord = words[at + 1u];
        if (!followsLane) handed = fromStrip;
        edgeAt += edgeStride;
        fromStrip = edges[edgeAt];
        if (at - start < segment.wordCount) {
            Pair h0 = H0(handed), f0 = F0(handed), h1 = H1(handed), f1 = F1(handed);
            column(word & 127u, bitfieldExtract(word, 8, 8), lane, h0, f0);
            column(bitfieldExtract(word, 16, 8), word >> 24, lane, h1, f1);
            handed = edgeOf(h0, f0, h1, f1);
            if (writesEdge) edges[at] = handed;
            if ((word & 128u) != 0u) {  // the last word of these subjects
                report(scoreAt);
                scoreAt += 2 * TRACKS;
                startSubjects();
            }
        }
        handed = handedDown(handed);
    }

    if (segment.link + 1u < segment.linkCount) {
        report(scoreAt);
        leaveCarry(carryAt + THREAD);
    }
    if (lane == 0u) atomicAdd(stepsRun, at - start);
}
