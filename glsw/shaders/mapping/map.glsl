// Finds where reads lie in one chunk of a genome. map.frag and map.comp both run this.
//   seed       a read with k mismatches, cut in k + 1, has a part that matches exactly
//   table      sorted (entry, key) pairs; a key is 16 bases. It holds either every position of the
//              chunk, or (INDEX_READS) every seed of the reads
//   probe      what searches the table: one read, or a run of genome positions
//   candidate  a table entry that one of a probe's look-ups finds
//   task       (probe, skip, wanted): examines the CANDIDATES that follow the first `skip`
// A task's answer has a fixed size, so nothing can overflow: its probe's number of candidates, its
// own number of hits, and the best of them. The host sends further tasks for whatever is left.
#include "planes.glsl"

uniform usampler2D genome;     // high bit, low bit, not a base, first of a contig
uniform usampler2D reads;      // high bit, low bit, not a base, length
uniform usampler2D allowances; // for each read: 1 + the most mismatches that still matter
uniform usampler2D table;
uniform usampler2D directory;  // where the keys with each prefix start
uniform usampler2D tasks;

uniform uint wordsPerRead, seedCount, seedBases, directoryBases;
uniform uint positionsPerProbe, chunkLength, ownedLength;  // the rest overlaps the next chunk
uniform uint taskCount, firstProbe;
uniform bool tasksAreListed;

struct Read {
    uint number, minus, size, allowance, seedStride;
};

Read readOf(uint number, uint minus) {
    uint size = fetch(reads, 1u + number * wordsPerRead).w;
    uint allowance = fetch(allowances, number).x;
    // A table of the genome serves any seed, so a tighter allowance can use longer ones.
    uint seeds = INDEX_READS != 0 ? seedCount : max(allowance, 1u);
    return Read(number, minus, size, allowance, size / seeds);
}

// 32 bases of the read, as it would lie on the genome. The high bit tells a base from its partner.
uvec3 basesOf(Read read, uint offset) {
    uint start = 32u * (1u + read.number * wordsPerRead);
    if (read.minus == 0u) return window(reads, start + offset).xyz;
    uvec3 bases = window(reads, start + read.size - offset - 32u).xyz;
    return uvec3(~reversed(bases.x), reversed(bases.y), reversed(bases.z));
}

uint differences(uvec3 bases, uvec4 site) {
    return (bases.x ^ site.x) | (bases.y ^ site.y) | bases.z;
}

// A hit is (mismatches, position, strand) in one word, so that the best is the smallest.
uint hitAt(Read read, uvec3 firstBases, uint seed, uint position) {
    if (position >= ownedLength || seed >= read.allowance) return NONE;
    uint mismatches = 0u;
    for (uint offset = 0u; offset < read.size; offset += 32u) {
        uvec4 site = window(genome, position + offset);
        uint inRead = topBits(read.size - offset);
        uint barred = site.z | (offset == 0u ? site.w << 1 >> 1 : site.w);
        uvec3 bases = offset == 0u ? firstBases : basesOf(read, offset);
        mismatches += counted(inRead & differences(bases, site));
        if ((barred & inRead) != 0u || mismatches >= read.allowance) return NONE;
    }
    // Several seeds may lead here. The first that matches reports it.
    uint inSeed = topBits(min(read.seedStride, seedBases));
    for (uint earlier = 0u; earlier < seed; earlier++) {
        uint offset = earlier * read.seedStride;
        if ((inSeed & differences(basesOf(read, offset), window(genome, position + offset))) == 0u) {
            return NONE;
        }
    }
    return mismatches << 28 | position << 1 | read.minus;
}

uint spread(uint plane) {
    uint bits = plane >> 16;
    bits = (bits | bits << 8) & 0x00ff00ffu;
    bits = (bits | bits << 4) & 0x0f0f0f0fu;
    bits = (bits | bits << 2) & 0x33333333u;
    return (bits | bits << 1) & 0x55555555u;
}

uint firstAbove(uint key, uint low, uint high) {
    while (low < high) {
        uint middle = (low + high) >> 1;
        if (fetch(table, middle).y <= key) low = middle + 1u; else high = middle;
    }
    return low;
}

// The range of the table whose keys start with these bases.
uvec2 lookUp(uvec3 bases, uint count) {
    if ((bases.z & topBits(count)) != 0u) return uvec2(0u);
    uint lowest = (spread(bases.x) << 1 | spread(bases.y)) & topBits(2u * count);
    uint highest = lowest | ~topBits(2u * count), shift = 32u - 2u * directoryBases;
    uint low = fetch(directory, lowest >> shift).x;
    uint high = fetch(directory, (highest >> shift) + 1u).x;
    if (count <= directoryBases) return uvec2(low, high);
    if (lowest > 0u) low = firstAbove(lowest - 1u, low, high);
    return uvec2(low, firstAbove(highest, low, high));
}

// Returns (1 + the probe's candidates, hits, best hit, x), or 0 first if the driver ended a loop.
// x is the second-best hit, or with INDEX_READS the best hit's read.
// A task that wants hit number n takes that one alone as its best.
uvec4 answer(uint number) {
    if (number >= taskCount) return uvec4(0u);
    uvec4 task = tasksAreListed ? fetch(tasks, number) : uvec4(firstProbe + number, 0u, NONE, 0u);
    uint probe = task.x, skip = task.y, wanted = task.z;
    uint candidates = 0u, examined = 0u, hits = 0u, best = NONE, other = NONE;

#if INDEX_READS
    uint firstPosition = probe * positionsPerProbe;
    uint lookUps = min(positionsPerProbe, chunkLength - firstPosition);
#else
    Read read = readOf(probe, 0u);
    uint lookUps = 2u * read.allowance;
#endif
    uint done = 0u;
    for (; done < lookUps; done++) {
#if INDEX_READS
        uint seedPosition = firstPosition + done;
        uvec2 range = lookUp(window(genome, seedPosition).xyz, seedBases);
#else
        uint seed = done >> 1;
        read.minus = done & 1u;
        uvec3 firstBases = basesOf(read, 0u);
        uvec2 range = lookUp(basesOf(read, seed * read.seedStride), min(read.seedStride, seedBases));
#endif
        uint found = range.y - range.x;
        uint first = clamp(skip, candidates, candidates + found) - candidates;
        uint last = clamp(skip + uint(CANDIDATES), candidates, candidates + found) - candidates;
        candidates += found;
        for (uint at = range.x + first; at < range.x + last; at++, examined++) {
            uint entry = fetch(table, at).x;
#if INDEX_READS
            Read read = readOf(entry >> 4, entry >> 3 & 1u);
            uint seed = entry & 7u;
            uint hit = hitAt(read, basesOf(read, 0u), seed, seedPosition - seed * read.seedStride);
#else
            uint hit = hitAt(read, firstBases, seed, entry - seed * read.seedStride);
#endif
            if (hit == NONE) continue;
            if (wanted == NONE || wanted == hits) {
#if INDEX_READS
                if (hit < best) other = read.number;
#else
                other = min(other, max(best, hit));
#endif
                best = min(best, hit);
            }
            hits++;
        }
    }

    bool whole = done == lookUps && examined == min(candidates - skip, uint(CANDIDATES));
    return uvec4(whole ? candidates + 1u : 0u, hits, best, other);
}
