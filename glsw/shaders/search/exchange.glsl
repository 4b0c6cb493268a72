// Hands a value to the next thread. Every thread of the group must call it together.
#if SHUFFLE
uvec4 fromPreviousThread(uvec4 value) { return subgroupShuffleUp(value, 1u); }
#else
shared uvec4 mailboxes[2 * THREADS];
uint mailboxRow = 0u;  // two rows take turns, so that one barrier is enough

uvec4 fromPreviousThread(uvec4 value) {
    mailboxRow = THREADS - mailboxRow;
    mailboxes[mailboxRow + THREAD] = value;
    memoryBarrierShared();
    barrier();
    return mailboxes[mailboxRow + max(THREAD, 1u) - 1u];
}
#endif
