// Compares reads with every site in one chunk of a genome. compare.frag and compare.comp run this.
//   anchor  an edge of a site that may be a hit: beside a PAM, or with none, the start of any site
//   body    a read as it would lie on one strand: for A, C, T and G, where that base is a mismatch
//   head    the 32 bases of a body that are nearest the anchor. Nearly every site fails on these
//   probe   a run of anchors against a block of reads, on one strand
//   task    (probe, skip): reports the two hits that follow the first `skip`
// The host sends further tasks for a probe with more hits.
#include "planes.glsl"

uniform usampler2D genome;   // high bit, low bit, not a base, first of a contig; after a spare word
uniform usampler2D anchors;  // a plane for each strand
uniform usampler2D heads;
uniform usampler2D bodies;
uniform usampler2D limits;   // for each read: its length, and 1 + the most mismatches that matter
uniform usampler2D tasks;

uniform uint minus, readCount, wordsPerRead, anchorWords, ownedLength, highestAllowance;
uniform uint firstRead, blockReads, wordsPerProbe, taskCount, firstProbe;
uniform bool tasksAreListed, isAtEnd;

uint either(uint bits, uint ifClear, uint ifSet) { return ifClear ^ (bits & (ifClear ^ ifSet)); }

uint lowestBit(uint bits) { return counted(~bits & (bits - 1u)); }

uint mismatchesOf(uvec4 refused, uvec4 site) {
    uint ifLow = either(site.y, refused.x, refused.y), ifHigh = either(site.y, refused.z, refused.w);
    return counted(either(site.x, ifLow, ifHigh));
}

// The whole read's mismatches, or NONE.
uint fitAt(uint read, uint anchor, inout bool whole) {
    uvec2 limit = fetch(limits, read).xy;
    uint size = limit.x, start = isAtEnd ? anchor - size : anchor;
    if (start >= ownedLength) return NONE;
    uint body = (minus * readCount + read) * wordsPerRead, mismatches = 0u, offset = 0u;
    for (; offset < size; offset += 32u) {
        uvec4 site = window(genome, 32u + start + offset);
        uint barred = site.z | (offset == 0u ? site.w << 1 >> 1 : site.w);
        mismatches += mismatchesOf(fetch(bodies, body + (offset >> 5)), site);
        if ((barred & topBits(size - offset)) != 0u || mismatches >= limit.y) return NONE;
    }
    whole = whole && offset >= size;
    return mismatches;
}

// Returns (1, hits, a hit, the next), or 0 first if the driver ended a loop.
// A hit is (anchor in the run, read in the block, mismatches) in one word.
uvec4 answer(uint number) {
    if (number >= taskCount) return uvec4(0u);
    uvec2 task = tasksAreListed ? fetch(tasks, number).xy : uvec2(firstProbe + number, 0u);
    uint firstWord = task.x * wordsPerProbe, endWord = min(firstWord + wordsPerProbe, anchorWords);
    uint anchorCount = 0u, word = firstWord;
    for (; word < endWord; word++) anchorCount += counted(fetch(anchors, word)[minus]);
    bool whole = word == endWord;

    uvec4 found = uvec4(0u);
    uint bits = 0u, compared = 0u, firstHead = minus * readCount + firstRead;
    word = firstWord;
    // By anchor and not by word, so that neighbouring threads stay in step.
    for (uint done = 0u; done < anchorCount; done++) {
        while (bits == 0u && word < endWord) bits = fetch(anchors, word++)[minus];
        whole = whole && bits != 0u;
        uint anchor = 32u * word - 1u - lowestBit(bits);
        bits &= bits - 1u;
        uvec4 site = window(genome, isAtEnd ? anchor : anchor + 32u);
        // Heads first, 32 at a time: a loop with no branch in it is several times quicker.
        for (uint first = 0u; first < blockReads; first += 32u) {
            uint passed = 0u, count = min(32u, blockReads - first), next = 0u;
            for (; next < count; next++) {
                uint mismatches = mismatchesOf(fetch(heads, firstHead + first + next), site);
                passed |= uint(mismatches < highestAllowance) << next;
            }
            for (; passed != 0u; passed &= passed - 1u) {
                uint read = first + lowestBit(passed);
                uint mismatches = fitAt(firstRead + read, anchor, whole);
                if (mismatches == NONE) continue;
                uint hit = (anchor - 32u * firstWord) << 11 | read << 3 | mismatches;
                if (found.y == task.y) found.z = hit;
                if (found.y == task.y + 1u) found.w = hit;
                found.y++;
            }
            if (passed == 0u) compared += next;
        }
    }
    found.x = whole && compared == anchorCount * blockReads ? 1u : 0u;
    return found;
}
