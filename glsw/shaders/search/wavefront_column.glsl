// One column of a lane's rows. h and f come in from the lane above, and go out to the lane below.
#define PROFILE(letter, vector) profile[(letter) * (VECTORS * LANES) + lane + (vector) * LANES]

#if !BOUND
// Gaps open from `opening`, not from H: the two orders of adjacent gaps cost the same.
void column(uint firstLetter, uint secondLetter, uint lane, inout Pair h, inout Pair f) {
    Pair diagonalH = corner;
    corner = h;
    for (int vector = 0; vector < VECTORS; vector++) {
        uvec4 first = PROFILE(firstLetter, vector), second = PROFILE(secondLetter, vector);
        for (int n = 0; n < ROWS_PER_VECTOR; n++) {
            int row = vector * ROWS_PER_VECTOR + n;
            if (row >= ROWS) break;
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

#else
// An upper bound in half the instructions: a block of four rows shares one E and one F, so a gap
// may leave from any row of a block and arrive in any row of another. docs/how-it-works.md has
// the proof.
void column(uint firstLetter, uint secondLetter, uint lane, inout Pair h, inout Pair f) {
    Pair diagonalH = corner;
    corner = h;
    for (int vector = 0; vector < VECTORS; vector++) {
        uvec4 first = PROFILE(firstLetter, vector), second = PROFILE(secondLetter, vector);
        for (int n = 0; n < ROWS_PER_VECTOR; n += BLOCK) {
            int row = vector * ROWS_PER_VECTOR + n, block = row / BLOCK;
            if (row >= ROWS) break;
            Pair M[BLOCK];
            for (int r = 0; r < BLOCK; r++) {
                M[r] = matched(diagonalH, first, second, n + r);
                diagonalH = pairOf(H[row + r]);
            }
            Pair top = higher(higher(M[0], M[1]), higher(M[2], M[3]));
            best = higher(best, top);
            Pair arriving = higher(pairOf(E[block]), f);
            Pair inside = higher(arriving, less(top, gapOpen));
            H[row] = stored(higher(M[0], arriving));
            for (int r = 1; r < BLOCK; r++) H[row + r] = stored(higher(M[r], inside));
            f = higher(less(f, gapBlock), less(top, gapFirst));
            E[block] = stored(less(inside, gapExtend));
        }
    }
    h = pairOf(H[ROWS - 1]);
}
#endif
