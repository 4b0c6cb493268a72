#version 430 core
// The Gotoh matrices of a list of (profile, subject) pairs, in 32 bits, with where each best cell is.
// A work group computes one block: THREADS x 8 rows, by a range of columns. A lane keeps 8 rows and
// runs one column behind the lane above. Blocks leave their right and bottom edges in memory, which
// starts as zeros; the blocks of one anti-diagonal run together.
#define SHUFFLE 0
#include "compute.glsl"
#include "exchange.glsl"
#include "directions.glsl"

struct Block {
    uint queryAt, rowCount, subjectAt, columnCount;
    uint bottomAt, rightAt;
    uint directionsAt, directionsPerLane;
    uint bestAt;
};

layout(std430, binding = 0) readonly buffer Letters { uint letters[]; };  // each byte's code, then ASCII
layout(std430, binding = 1) readonly buffer Rows { uint rows[]; };  // of the table, by position
layout(std430, binding = 2) readonly buffer Table { int table[]; };
layout(std430, binding = 3) readonly buffer Blocks { Block blocks[]; };
layout(std430, binding = 4) buffer Bottom { ivec2 bottom[]; };  // H, F
layout(std430, binding = 5) buffer Right { ivec2 right[]; };    // H, E; then the lane's corner
layout(std430, binding = 6) writeonly buffer Bests { ivec4 bests[]; };  // score, column, row, steps
#if DIRECTIONS
layout(std430, binding = 7) writeonly buffer Directions { uvec4 directions[]; };
#endif

uniform int gapFirst, gapExtend;
uniform uint paddingRow;

shared ivec2 laneBests[THREADS];

uint codeAt(uint at) {
    uint letter = BYTE_OF(letters, at);
    return BYTE_OF(letters, letter);
}

void main() {
    Block block = blocks[GROUP];
    uint lane = THREAD, rightAt = block.rightAt + lane * (ROWS + 1);

    int H[ROWS], E[ROWS];
    uint tableRow[ROWS];
    for (int r = 0; r < ROWS; r++) {
        uint row = lane * ROWS + r;
        tableRow[r] = LETTERS * paddingRow;
        if (row < block.rowCount) tableRow[r] = LETTERS * rows[block.queryAt + row];
        H[r] = right[rightAt + r].x;
        E[r] = right[rightAt + r].y;
    }
    int corner = right[rightAt + ROWS].x;
    // A key is a score, and below it three bits that make the upper row win a tie.
    int bestKey = ROWS - 1, bestColumn = 0;
    ivec2 above = ivec2(0), fromBlockAbove = bottom[block.bottomAt];
    uint lastColumn = block.columnCount - 1u, nextLetter = codeAt(block.subjectAt);

    uvec4 four = uvec4(0u);  // columns of directions
    uint step = 0u;
    for (; step < lastColumn + THREADS; step++) {
        uint column = step - lane;
        if (column <= lastColumn) {
            uint letter = nextLetter, nextColumn = min(column + 1u, lastColumn);
            nextLetter = codeAt(block.subjectAt + nextColumn);
            if (lane == 0u) {
                above = fromBlockAbove;
                fromBlockAbove = bottom[block.bottomAt + nextColumn];
            }
            int diagonalH = corner, h = above.x, f = above.y, key = 0;
            corner = h;
            uint bits = 0u;
            for (int r = 0; r < ROWS; r++) {
                int matched = diagonalH + table[tableRow[r] + letter];
                int openedE = H[r] - gapFirst, openedF = h - gapFirst;
                E[r] = max(E[r] - gapExtend, openedE);
                f = max(f - gapExtend, openedF);
                h = max(max(max(matched, 0), E[r]), f);
                uint move = h == matched ? PAIR : h == E[r] ? GAP_IN_QUERY : GAP_IN_SUBJECT;
                bits |= ((h == 0 ? STOP : move) | (E[r] == openedE ? OPENS_GAP_IN_QUERY : 0u)
                         | (f == openedF ? OPENS_GAP_IN_SUBJECT : 0u)) << (r * DIRECTION_BITS);
                diagonalH = H[r];
                H[r] = h;
                key = max(key, h * ROWS + (ROWS - 1 - r));
            }
#if DIRECTIONS
            for (int n = 0; n < 4; n++) four[n] = column % 4u == n ? bits : four[n];
            if (lane * ROWS < block.rowCount && (column % 4u == 3u || column == lastColumn)) {
                directions[(block.directionsAt + lane * block.directionsPerLane + column) / 4u] = four;
            }
#endif
            if (key > (bestKey | (ROWS - 1))) {
                bestKey = key;
                bestColumn = int(column);
            }
            above = ivec2(h, f);
            if (lane == THREADS - 1) bottom[block.bottomAt + column] = above;
        }
        above = ivec2(fromPreviousThread(uvec4(above, 0u, 0u)).xy);
    }

    for (int r = 0; r < ROWS; r++) right[rightAt + r] = ivec2(H[r], E[r]);
    right[rightAt + ROWS].x = corner;
    laneBests[lane] = ivec2(bestKey, bestColumn);
    memoryBarrierShared();
    barrier();
    if (lane > 0u) return;

    ivec3 best = ivec3(0);
    for (int other = 0; other < THREADS; other++) {
        int key = laneBests[other].x;
        ivec3 cell = ivec3(key / ROWS, laneBests[other].y, other * ROWS + ROWS - 1 - key % ROWS);
        if (cell.x > best.x || (cell.x == best.x && cell.y < best.y)) best = cell;
    }
    bests[block.bestAt] = ivec4(best, step);
}
