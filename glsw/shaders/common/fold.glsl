// A table with more rows than a texture has lines keeps 2^shift rows on each line.
// With a shift of 0, a table's (column, row) is simply the texel (x, y).
ivec2 fold(int column, int row, int shift) {
    return ivec2((column << shift) | (row & ((1 << shift) - 1)), row >> shift);
}

ivec2 unfold(ivec2 texel, int shift) {
    return ivec2(texel.x >> shift, (texel.y << shift) | (texel.x & ((1 << shift) - 1)));
}
