#version 330 core
// One anti-diagonal of tiles. A fragment computes 16 query rows by 12 subject columns in
// registers, and writes only the tile's edges:
//   targets 0 to 3  the right edge: for each row, H and the next column's E
//   targets 4 to 6  the bottom edge: for each column, H and the next row's F
//   target 7        the best score so far, and the corner of the tile to the right
// A gap state is never more than gapFirst below H, so a word holds H and that distance.
#include "fragment_pass.glsl"

uniform usampler2D earlier[8];
uniform usampler2D subjects;  // (subject, position / 4): four letters
uniform sampler2D profile;    // (letter, query position / 4): its scores in four rows
uniform float gapFirst, gapExtend;
uniform uint gapBits;

layout(location = 0) out uvec4 target[8];

vec4 H[4], E[4];
float corner, best;

vec4 scoresOf(uvec4 words) { return vec4(words >> gapBits); }
vec4 gapsOf(uvec4 words) { return scoresOf(words) - vec4(words & ((1u << gapBits) - 1u)); }
uvec4 wordsOf(vec4 scores, vec4 gaps) { return uvec4(scores) << gapBits | uvec4(scores - gaps); }

void cell(float substitution, inout float diagonalH, inout float h, inout float e, inout float f) {
    float score = max(max(0.0, diagonalH + substitution), max(e, f));
    diagonalH = h;
    h = score;
    best = max(best, score);
    e = max(e - gapExtend, score - gapFirst);
    f = max(f - gapExtend, score - gapFirst);
}

#define FOUR_ROWS(n) \
    s = texelFetch(profile, fold(int(letter), 4 * row + n, profileShift), 0); \
    cell(s.x, diagonalH, H[n].x, E[n].x, f); cell(s.y, diagonalH, H[n].y, E[n].y, f); \
    cell(s.z, diagonalH, H[n].z, E[n].z, f); cell(s.w, diagonalH, H[n].w, E[n].w, f);

// h and f come in from the tile above, and go out to the tile below.
void column(uint letter, int row, inout float h, inout float f) {
    float diagonalH = corner;
    corner = h;
    vec4 s;
    FOUR_ROWS(0) FOUR_ROWS(1) FOUR_ROWS(2) FOUR_ROWS(3)
    h = H[3].w;
}

uvec4 fourColumns(Place at, int n, uvec4 above) {
    uvec4 letters =
        texelFetch(subjects, fold(firstSubject + at.slot, 3 * at.column + n, subjectShift), 0);
    vec4 h = scoresOf(above), f = gapsOf(above);
    column(letters.x, at.row, h.x, f.x);
    column(letters.y, at.row, h.y, f.y);
    column(letters.z, at.row, h.z, f.z);
    column(letters.w, at.row, h.w, f.w);
    return wordsOf(h, f);
}

#define LEFT(n) (at.column > 0 ? texelFetch(earlier[n], thisRow, 0) : uvec4(0u))
#define ABOVE(n) (at.row > 0 ? texelFetch(earlier[n], rowAbove, 0) : uvec4(0u))
#define READ_ROWS(n) words = LEFT(n); H[n] = scoresOf(words); E[n] = gapsOf(words);

void main() {
    Place at = placeOfFragment();
    ivec2 thisRow = ivec2(gl_FragCoord.xy);
    ivec2 rowAbove = fold(at.slot, max(at.row - 1, 0), stateShift);

    uvec4 words;
    READ_ROWS(0) READ_ROWS(1) READ_ROWS(2) READ_ROWS(3)
    words = LEFT(7);
    best = float(max(words.x, ABOVE(7).x));
    corner = float(words.y);

    target[4] = fourColumns(at, 0, ABOVE(4));
    target[5] = fourColumns(at, 1, ABOVE(5));
    target[6] = fourColumns(at, 2, ABOVE(6));
    target[0] = wordsOf(H[0], E[0]);
    target[1] = wordsOf(H[1], E[1]);
    target[2] = wordsOf(H[2], E[2]);
    target[3] = wordsOf(H[3], E[3]);
    target[7] = uvec4(best, corner, 0u, 0u);
}
