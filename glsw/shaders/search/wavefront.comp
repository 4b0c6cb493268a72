#version 430 core
// The Gotoh matrix as a wavefront through the lanes of a work group.
//   track    two lines of subjects, end to end; a word holds two columns of both
//   segment  a range of words, on all TRACKS: one work group's share of the subjects
//   strip    LANES x ROWS rows of the queries, which lie end to end as well
//   stream   a run of strips. Several go at once where the subjects alone would not fill the device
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

#define BLOCK (BOUND != 0 ? 4 : 1)  // rows that share a gap state
#define CARRY_SIZE ((ROWS + ROWS / BLOCK + 1) * THREADS)
#define VECTORS ((ROWS + ROWS_PER_VECTOR - 1) / ROWS_PER_VECTOR)
#define PROFILE_SIZE (LETTERS * VECTORS * LANES)

struct Segment {
    uint firstWord, wordCount, firstBundle;
    uint link, linkCount;  // its place in a chain of segments that share their subjects
    uint firstCarry;       // the chain's
};

layout(std430, binding = 0) readonly buffer Words { uint words[]; };
layout(std430, binding = 1) readonly buffer Segments { Segment segments[]; };
// A table of scores by row and letter. Then which of its rows each row of each strip is.
layout(std430, binding = 2) readonly buffer Profiles { uint profiles[]; };
// Each stream's first strip and its count. Then, for each lane of each strip: 2 x its query, plus 1
// if it continues the lane before it.
layout(std430, binding = 3) readonly buffer Lanes { uint lanes[]; };
layout(std430, binding = 4) buffer Edges { Edge edges[]; };
layout(std430, binding = 5) buffer Carries { Stored carries[]; };
layout(std430, binding = 6) buffer Scores { uint scores[]; };
layout(std430, binding = 7) buffer Progress { uint stepsRun; };

uniform uint passNumber, wordsPerTrack, scoresPerQuery;
uniform uint streamCount, firstRow, firstNote, carriesPerStream;
uniform uint gapOpen, gapFirst, gapExtend, gapBlock;
uniform uint zero;  // NVIDIA's compiler takes two instructions to set a register to a constant 0

shared uvec4 profile[PROFILE_SIZE];  // [letter][vector][lane]

Stored H[ROWS], E[ROWS / BLOCK];  // whole words, or the compiler tracks each half, and copies them
Pair corner, best;

#include "wavefront_column.glsl"

// Neighbouring lanes' vectors are neighbours, so that they lie in different memory banks.
void loadProfile(uint strip) {
    for (uint i = THREAD; i < PROFILE_SIZE; i += THREADS) {
        uint letter = i % LETTERS, lane = i / LETTERS % LANES, vector = i / (LETTERS * LANES);
        uvec4 scores = uvec4(0u);
        for (int n = 0; n < ROWS_PER_VECTOR; n++) {
            uint row = (strip * LANES + lane) * ROWS + min(vector * ROWS_PER_VECTOR + n, ROWS - 1);
            uint score = profiles[profiles[firstRow + row] * LETTERS + letter];
            scores[n * 4 / ROWS_PER_VECTOR] |= score << (n * 128 / ROWS_PER_VECTOR % 32);
        }
        PROFILE(letter, vector) = scores;
    }
}

void startSubjects() {
    for (int row = 0; row < ROWS; row++) H[row] = E[row / BLOCK] = Stored(zero);
    corner = best = Pair(0);
}

void report(uint scoreAt) {
    uvec2 pair = scoresOf(best);
    atomicMax(scores[scoreAt], pair.x);
    atomicMax(scores[scoreAt + 1u], pair.y);
}

void takeCarry(uint at) {
    corner = pairOf(carries[at]);
    for (int n = 0; n < ROWS; n++) H[n] = carries[at + (1 + n) * THREADS];
    for (int n = 0; n < ROWS / BLOCK; n++) E[n] = carries[at + (1 + ROWS + n) * THREADS];
}

void leaveCarry(uint at) {
    carries[at] = stored(corner);
    for (int n = 0; n < ROWS; n++) carries[at + (1 + n) * THREADS] = H[n];
    for (int n = 0; n < ROWS / BLOCK; n++) carries[at + (1 + ROWS + n) * THREADS] = E[n];
}

void main() {
    Segment segment = segments[GROUP / streamCount];
    uint stream = GROUP % streamCount, lane = THREAD % LANES, track = THREAD / LANES;
    // OpenGL forbids a return before a barrier, so a stream that has ended takes no steps instead.
    bool hasEnded = passNumber - segment.link >= lanes[2u * stream + 1u];
    uint strip = lanes[2u * stream] + (hasEnded ? 0u : passNumber - segment.link);
    loadProfile(strip);
    memoryBarrierShared();
    barrier();

    uint laneNote = lanes[firstNote + strip * LANES + lane];
    bool continues = (laneNote & 1u) != 0u;
    bool followsLane = continues && lane > 0u;
    bool readsEdge = continues && lane == 0u;
    bool writesEdge = lane == LANES - 1 && (lanes[firstNote + (strip + 1u) * LANES] & 1u) != 0u;
    uint scoreAt = (laneNote >> 1) * scoresPerQuery + (segment.firstBundle * TRACKS + track) * 2u;
    // The strips that are in one chain at the same time are consecutive, so they never collide.
    uint carry = stream * carriesPerStream + segment.firstCarry + strip % segment.linkCount;
    uint carryAt = carry * CARRY_SIZE + THREAD;

    startSubjects();
    if (segment.link > 0u) takeCarry(carryAt);

    uint start = track * wordsPerTrack + segment.firstWord;
    uint at = start - lane;
    uint nextWord = words[at];
    // The other lanes keep reading edge 0, which is zeros: a load in a branch cannot run ahead.
    uint firstEdge = stream * TRACKS * wordsPerTrack;
    uint edgeStride = uint(readsEdge), edgeAt = (firstEdge + at) * edgeStride;
    Edge handed = edges[0], fromStrip = edges[edgeAt];

    uint stepsLeft = hasEnded ? 0u : segment.wordCount + (LANES - 1);
    for (; stepsLeft > 0u; stepsLeft--, at++) {
        uint word = nextWord;
        nextWord = words[at + 1u];
        if (!followsLane) handed = fromStrip;
        edgeAt += edgeStride;
        fromStrip = edges[edgeAt];
        if (at - start < segment.wordCount) {
            Pair h0 = H0(handed), f0 = F0(handed), h1 = H1(handed), f1 = F1(handed);
#if ROLLED  // one column's values are live at a time; `zero` keeps the compiler from unrolling it
            for (uint shift = 0u; shift < 32u + zero; shift += 16u) {
                Pair h = h0, f = f0;
                column((word >> shift) & 127u, (word >> (shift + 8u)) & 255u, lane, h, f);
                h0 = h1, f0 = f1, h1 = h, f1 = f;
            }
#else
            column(word & 127u, bitfieldExtract(word, 8, 8), lane, h0, f0);
            column(bitfieldExtract(word, 16, 8), word >> 24, lane, h1, f1);
#endif
            handed = edgeOf(h0, f0, h1, f1);
            if (writesEdge) edges[firstEdge + at] = handed;
            if ((word & 128u) != 0u) {  // the last word of these subjects
                report(scoreAt);
                scoreAt += 2 * TRACKS;
                startSubjects();
            }
        }
        handed = handedDown(handed);
    }

    if (hasEnded) return;
    if (segment.link + 1u < segment.linkCount) {
        report(scoreAt);
        leaveCarry(carryAt);
    }
    if (lane == 0u) atomicAdd(stepsRun, at - start);
}
