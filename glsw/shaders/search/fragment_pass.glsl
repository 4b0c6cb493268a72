// What every pass of the anti-diagonal pipeline is told.
// A row and a column are one cell in diagonal.frag, and one tile in tiled.frag.
#include "fold.glsl"

uniform int diagonal;      // row + column, the same for every fragment of the pass
uniform int lastColumn;
uniform int firstSubject;  // of the batch, at the framebuffer's left edge
uniform int stateShift, subjectShift, profileShift;  // how each texture is folded

struct Place {
    int slot;  // the subject's column in the framebuffer
    int row;
    int column;
};

Place placeOfFragment() {
    ivec2 at = unfold(ivec2(gl_FragCoord.xy), stateShift);
    // A folded line may stick out of the matrix. Nothing reads what is computed there.
    return Place(at.x, at.y, clamp(diagonal - at.y, 0, lastColumn));
}
