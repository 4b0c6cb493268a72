#version 330 core
// One node's partials from its children's. A texel is one rate category of one site pattern.
#include "phylo_pruning.glsl"

uniform sampler2D firstPartials, firstExponents, secondPartials, secondExponents;
uniform vec4 modelVectors[8];
uniform vec4 branches;  // the children's slots, then their lengths; tip t is ~t
uniform int taxa;

layout(location = 0) out vec4 partial;
layout(location = 1) out float exponent;

#define MODEL_VECTOR(number) modelVectors[number]

// A tip's texture has one texel for each pattern, which holds its states as a fraction of 255.
vec4 child(sampler2D partials, sampler2D exponents, bool isTip, ivec2 at, inout int sum) {
    if (isTip) {
        float states = texelFetch(partials, ivec2(at.x / CATEGORIES, at.y), 0).x;
        return tipPartial(uint(states * 255.0 + 0.5));
    }
    sum += int(texelFetch(exponents, at, 0).x);
    return texelFetch(partials, at, 0);
}

void main() {
    ivec2 at = ivec2(gl_FragCoord.xy);
    Model model = UNPACK_MODEL(MODEL_VECTOR);
    int category = at.x % CATEGORIES, sum = 0;
    vec4 first = child(firstPartials, firstExponents, branches.x < 0.0, at, sum);
    vec4 second = child(secondPartials, secondExponents, branches.y < 0.0, at, sum);
    mat4 toFirst = transition(model, dithered(branches.z, int(branches.x), taxa), category);
    mat4 toSecond = transition(model, dithered(branches.w, int(branches.y), taxa), category);
    partial = joined(toFirst, first, toSecond, second, sum);
    exponent = float(sum);
}
