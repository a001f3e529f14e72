/* SipHash-2-4, for messages of whole 64-bit words. */
#pragma once

#include "maps.h"

static __always_inline __u64 siphash_rotate(__u64 word, int bits) {
    return word << bits | word >> (64 - bits);
}

static __always_inline void siphash_round(__u64 v[4]) {
    v[0] += v[1];
    v[2] += v[3];
    v[1] = siphash_rotate(v[1], 13) ^ v[0];
    v[3] = siphash_rotate(v[3], 16) ^ v[2];
    v[0] = siphash_rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = siphash_rotate(v[1], 17) ^ v[2];
    v[3] = siphash_rotate(v[3], 21) ^ v[0];
    v[2] = siphash_rotate(v[2], 32);
}

static __always_inline void siphash_start(__u64 v[4], const __u64 key[2]) {
    v[0] = key[0] ^ 0x736f6d6570736575;
    v[1] = key[1] ^ 0x646f72616e646f6d;
    v[2] = key[0] ^ 0x6c7967656e657261;
    v[3] = key[1] ^ 0x7465646279746573;
}

static __always_inline void siphash_add(__u64 v[4], __u64 word) {
    v[3] ^= word;
    siphash_round(v);
    siphash_round(v);
    v[0] ^= word;
}

/* `tail` is the message's last seven bytes, and `words` the number of words before them. */
static __always_inline __u64 siphash_finish(__u64 v[4], __u64 tail, __u64 words) {
    siphash_add(v, (words * 8 + 7) << 56 | tail);
    v[2] ^= 0xff;
    siphash_round(v);
    siphash_round(v);
    siphash_round(v);
    siphash_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}
