// A Pair holds one value for each of two subjects; an Edge holds H and F for two columns.
#if HALF
// Two 16-bit floats in a register. Scores are divided by 2,048, below which they are exact, so
// that the free clamp to 0..1 is both the zero floor and the mark of an overflow.
#if HALF == HALF_EMULATED  // lets drivers without the type test this path
#define Pair vec2
#define unpackFloat2x16 unpackHalf2x16
#define packFloat2x16 packHalf2x16
#else
#define Pair f16vec2
#endif
#define Stored uint
#define ROWS_PER_VECTOR 8
#define pairOf unpackFloat2x16
#define stored packFloat2x16
#define costOf(word) pairOf(word)
#define scoresOf(pair) uvec2(vec2(pair) * 2048.0)

// (1, 0) and (0, 1). Multiplying by them picks a half on the multipliers, which have time to
// spare; constants would be compiled to byte shuffles, which compete with the maxima.
uniform uint onlyFirst, onlySecond;

Pair matched(Pair corner, uvec4 first, uvec4 second, int row) {
    Pair a = pairOf(first[row / 2]), b = pairOf(second[row / 2]);
    Pair sum = (row % 2 == 0 ? a.xx : a.yy) * pairOf(onlyFirst) + corner;
    sum = (row % 2 == 0 ? b.xx : b.yy) * pairOf(onlySecond) + sum;
    return clamp(sum, Pair(0), Pair(1));
}

// NVIDIA's compiler splits max(max(a, b), c) into scalar halves. abs() is free, and hides the chain.
#define raised(best, score) max(abs(best), score)
#define higher(a, b) max(abs(a), abs(b))  // so the bound keeps all its values at 0 or more
#define less(value, cost) clamp((value) - costOf(cost), Pair(0), Pair(1))

struct Edge { uvec4 both; };
#define edgeOf(h0, f0, h1, f1) Edge(uvec4(stored(h0), stored(f0), stored(h1), stored(f1)))
#define H0(edge) pairOf(edge.both.x)
#define F0(edge) pairOf(edge.both.y)
#define H1(edge) pairOf(edge.both.z)
#define F1(edge) pairOf(edge.both.w)
#define handedDown(edge) Edge(fromPreviousThread(edge.both))

#else
#define Pair ivec2
#define Stored ivec2
#define ROWS_PER_VECTOR 4
#define pairOf ivec2
#define stored ivec2
#define costOf(word) ivec2(word)
#define scoresOf(pair) uvec2(pair)

Pair matched(Pair corner, uvec4 first, uvec4 second, int row) {
    return max(corner + ivec2(first[row], second[row]), 0);
}

#define raised max
#define higher max
#define less(value, cost) ((value) - costOf(cost))

struct Edge { uvec4 first, second; };
#define edgeOf(h0, f0, h1, f1) Edge(uvec4(h0, f0), uvec4(h1, f1))
#define H0(edge) ivec2(edge.first.xy)
#define F0(edge) ivec2(edge.first.zw)
#define H1(edge) ivec2(edge.second.xy)
#define F1(edge) ivec2(edge.second.zw)
#define handedDown(edge) Edge(fromPreviousThread(edge.first), fromPreviousThread(edge.second))
#endif
