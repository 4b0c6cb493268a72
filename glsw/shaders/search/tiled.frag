#version 330 core
// One anti-diagonal of tiles. A fragment computes 16 query rows by 12 subject columns in
// registers, and writes only the tile's edges:
//   targets 0 to 3  the right edge: for each row, H and the next column's E
//   targets 4 to 6  the bottom edge: for each column, H and the next row's F
//   target 7        the best score so far, and the corner of the tile to the right
// A gap state is never more than gapFirst below H, so a word holds H and that distance.
// Fetches cost more than cells, so letters and scores come packed, the first in the lowest bits.
// SCORE_BITS is 8 where the matrix allows it, or else 16.
#include "fragment_pass.glsl"

uniform usampler2D earlier[8];
uniform usampler2D subjects;  // (subject, tile column): three words of four letters
uniform isampler2D profile;   // (letter, band of query rows): its scores in those 16 or 8 rows
uniform int gapFirst, gapExtend, gapBits;

layout(location = 0) out uvec4 target[8];

ivec4 H[4], E[4];
int corner, best;

ivec4 scoresOf(uvec4 words) { return ivec4(words >> gapBits); }
ivec4 gapsOf(uvec4 words) { return scoresOf(words) - (ivec4(words) & ((1 << gapBits) - 1)); }
uvec4 wordsOf(ivec4 scores, ivec4 gaps) { return uvec4(scores) << gapBits | uvec4(scores - gaps); }

void cell(int substitution, inout int diagonalH, inout int h, inout int e, inout int f) {
    int score = max(max(max(diagonalH + substitution, 0), e), f);
    diagonalH = h;
    h = score;
    best = max(best, score);
    e = max(e - gapExtend, score - gapFirst);
    f = max(f - gapExtend, score - gapFirst);
}

#define PROFILE(band) texelFetch(profile, fold(letter, band, profileShift), 0)
#define ROW(n, part) cell(s.part, diagonalH, H[n].part, E[n].part, f);
#define FOUR_ROWS(n, scores) s = scores; ROW(n, x) ROW(n, y) ROW(n, z) ROW(n, w)

ivec4 signedBytes(int word) { return (ivec4(word) << ivec4(24, 16, 8, 0)) >> 24; }
ivec4 signedShorts(ivec2 words) { return (words.xxyy << ivec4(16, 0, 16, 0)) >> 16; }

// h and f come in from the tile above, and go out to the tile below.
void column(int letter, int row, inout int h, inout int f) {
    int diagonalH = corner;
    corner = h;
    ivec4 s;
#if SCORE_BITS == 8
    ivec4 words = PROFILE(row);
    FOUR_ROWS(0, signedBytes(words.x)) FOUR_ROWS(1, signedBytes(words.y))
    FOUR_ROWS(2, signedBytes(words.z)) FOUR_ROWS(3, signedBytes(words.w))
#else
    ivec4 upper = PROFILE(2 * row), lower = PROFILE(2 * row + 1);
    FOUR_ROWS(0, signedShorts(upper.xy)) FOUR_ROWS(1, signedShorts(upper.zw))
    FOUR_ROWS(2, signedShorts(lower.xy)) FOUR_ROWS(3, signedShorts(lower.zw))
#endif
    h = H[3].w;
}

uvec4 fourColumns(uint word, int row, uvec4 above) {
    ivec4 letters = signedBytes(int(word));
    ivec4 h = scoresOf(above), f = gapsOf(above);
    column(letters.x, row, h.x, f.x);
    column(letters.y, row, h.y, f.y);
    column(letters.z, row, h.z, f.z);
    column(letters.w, row, h.w, f.w);
    return wordsOf(h, f);
}

#define LEFT(n) (texelFetch(earlier[n], thisRow, 0) * uint(at.column > 0))
#define ABOVE(n) (texelFetch(earlier[n], rowAbove, 0) * uint(at.row > 0))
#define READ_ROWS(n) words = LEFT(n); H[n] = scoresOf(words); E[n] = gapsOf(words);

void main() {
    Place at = placeOfFragment();
    ivec2 thisRow = ivec2(gl_FragCoord.xy);
    ivec2 rowAbove = fold(at.slot, max(at.row - 1, 0), stateShift);

    uvec4 words;
    READ_ROWS(0) READ_ROWS(1) READ_ROWS(2) READ_ROWS(3)
    words = LEFT(7);
    best = int(max(words.x, ABOVE(7).x));
    corner = int(words.y);

    uvec4 letters = texelFetch(subjects, fold(firstSubject + at.slot, at.column, subjectShift), 0);
    target[4] = fourColumns(letters.x, at.row, ABOVE(4));
    target[5] = fourColumns(letters.y, at.row, ABOVE(5));
    target[6] = fourColumns(letters.z, at.row, ABOVE(6));
    target[0] = wordsOf(H[0], E[0]);
    target[1] = wordsOf(H[1], E[1]);
    target[2] = wordsOf(H[2], E[2]);
    target[3] = wordsOf(H[3], E[3]);
    target[7] = uvec4(best, corner, 0u, 0u);
}
