#version 330 core
// One anti-diagonal of the Gotoh matrix, for a batch of subjects.
// x is the subject and y the query position; a texel holds (H, E, F, best so far).
// The cells to the left and above are on the previous anti-diagonal, the corner on the one before.
#include "fragment_pass.glsl"

uniform sampler2D earlier[2];
uniform usampler2D subjects;  // (subject, position): a letter
uniform sampler2D profile;    // (letter, query position): its score there
uniform float gapFirst, gapExtend;

out vec4 cell;

#define H x
#define E y
#define F z
#define BEST w

void main() {
    Place at = placeOfFragment();
    ivec2 thisRow = ivec2(gl_FragCoord.xy);
    ivec2 rowAbove = fold(at.slot, max(at.row - 1, 0), stateShift);
    vec4 left = at.column > 0 ? texelFetch(earlier[0], thisRow, 0) : vec4(0.0);
    vec4 above = at.row > 0 ? texelFetch(earlier[0], rowAbove, 0) : vec4(0.0);
    vec4 corner = at.row > 0 && at.column > 0 ? texelFetch(earlier[1], rowAbove, 0) : vec4(0.0);

    uint letter = texelFetch(subjects, fold(firstSubject + at.slot, at.column, subjectShift), 0).r;
    float substitution = texelFetch(profile, fold(int(letter), at.row, profileShift), 0).r;

    float gapInQuery = max(left.E - gapExtend, left.H - gapFirst);
    float gapInSubject = max(above.F - gapExtend, above.H - gapFirst);
    float score = max(max(0.0, corner.H + substitution), max(gapInQuery, gapInSubject));
    cell = vec4(score, gapInQuery, gapInSubject, max(score, max(left.BEST, above.BEST)));
}
