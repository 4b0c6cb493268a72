// Sequences as bit planes: 32 bases to a texel, the first in the top bit.

const uint NONE = 0xffffffffu;

#if __VERSION__ < 400
uint reversed(uint bits) {
    bits = (bits & 0x55555555u) << 1 | (bits >> 1 & 0x55555555u);
    bits = (bits & 0x33333333u) << 2 | (bits >> 2 & 0x33333333u);
    bits = (bits & 0x0f0f0f0fu) << 4 | (bits >> 4 & 0x0f0f0f0fu);
    bits = (bits & 0x00ff00ffu) << 8 | (bits >> 8 & 0x00ff00ffu);
    return bits << 16 | bits >> 16;
}

uint counted(uint bits) {
    bits -= bits >> 1 & 0x55555555u;
    bits = (bits & 0x33333333u) + (bits >> 2 & 0x33333333u);
    return ((bits + (bits >> 4)) & 0x0f0f0f0fu) * 0x01010101u >> 24;
}
#else
#define reversed bitfieldReverse
#define counted(bits) uint(bitCount(bits))
#endif

uvec4 fetch(usampler2D list, uint index) {
    return texelFetch(list, ivec2(index & ((1u << LINE_SHIFT) - 1u), index >> LINE_SHIFT), 0);
}

uint topBits(uint count) { return count >= 32u ? NONE : ~(NONE >> count); }

uvec4 window(usampler2D planes, uint start) {
    uint word = start >> 5, shift = start & 31u;
    return fetch(planes, word) << shift | fetch(planes, word + 1u) >> 1 >> (31u - shift);
}
