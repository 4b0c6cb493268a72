#version 430 core
// Walks back through the directions that pairs.comp left, a thread for each pair, for at most STEPS
// moves; the next dispatch goes on from there. The moves and their order of preference are those
// of host/paths.py.
#include "compute.glsl"
#include "directions.glsl"

struct Walk {
    uint directionsAt, pitch, movesEnd;
    int row, column;
    uint gap;  // the kind of gap that the walk is inside, or 0
    uint moveCount, finished;
};

layout(std430, binding = 0) readonly buffer Directions { uint directions[]; };
layout(std430, binding = 1) buffer Walks { Walk walks[]; };
layout(std430, binding = 2) buffer Moves { uint moves[]; };  // a byte each

uniform uint walkCount;

void main() {
    uint number = GROUP * THREADS + THREAD;
    if (number >= walkCount) return;
    Walk walk = walks[number];
    for (int step = 0; step < STEPS && walk.finished == 0u; step++) {
        uint bits = 0u;
        if (walk.row >= 0 && walk.column >= 0) {
            uint at = walk.directionsAt + uint(walk.row / ROWS) * walk.pitch;
            bits = directions[at + uint(walk.column)] >> (walk.row % ROWS * DIRECTION_BITS);
        }
        uint move = walk.gap != 0u ? walk.gap : bits & MOVE_MASK;
        if (move == STOP) {
            walk.finished = 1u;
        } else {
            uint at = walk.movesEnd - ++walk.moveCount;
            moves[at / 4u] |= move << (at % 4u * 8u);
            uint opened = move == GAP_IN_QUERY ? OPENS_GAP_IN_QUERY : OPENS_GAP_IN_SUBJECT;
            walk.gap = move == PAIR || (bits & opened) != 0u ? 0u : move;
            walk.row -= int(move != GAP_IN_QUERY);
            walk.column -= int(move != GAP_IN_SUBJECT);
        }
    }
    walks[number] = walk;
}
