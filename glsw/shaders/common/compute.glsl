// What every compute shader starts with.
layout(local_size_x = THREADS) in;

uniform uint firstGroup;  // a step goes out as several dispatches
#define GROUP (firstGroup + gl_WorkGroupID.x)
#define THREAD gl_LocalInvocationID.x

// Bytes travel four to a word.
#define BYTE_OF(words, at) bitfieldExtract(words[(at) >> 2], int((at) & 3u) * 8, 8)
