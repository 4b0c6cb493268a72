#version 330 core
// Moving rings: a light load that touches every pixel, as a desktop's compositor does.
uniform float seconds;
out vec4 colour;

void main() {
    float ring = fract(length(gl_FragCoord.xy) / 64.0 - seconds);
    colour = vec4(ring, 1.0 - ring, 0.5, 1.0);
}
