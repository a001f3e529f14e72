/* Copies headers out of a frame and into it. For so few words, a helper call costs several times the copy. */
#pragma once

#include "../classifier/frame.h"

/* Copies `length` bytes, which are whole words and at most `most` of them. It fails beyond the linear part.
 */
static __always_inline bool cookie_copy_directly(struct frame frame, __u64 offset, __u32 *words, __u64 length,
                                                 int most, bool store) {
    opaque(offset);
    if (offset > DIRECT_BYTES)
        return false;
    __u32 *in_frame = frame_start(frame) + offset;
    const void *end = frame_linear_end(frame);

#pragma unroll
    for (int i = 0; i < most; i++) {
        if (length <= 4ul * i)
            break;
        if ((void *)&in_frame[i + 1] > end)
            return false;
        if (store)
            in_frame[i] = words[i];
        else
            words[i] = in_frame[i];
    }
    return true;
}

static __always_inline bool cookie_load(struct frame frame, __u32 offset, __u32 *words, __u64 length,
                                        int most) {
    return cookie_copy_directly(frame, offset, words, length, most, false) ||
           frame_copy(frame, offset, words, length);
}

static __always_inline bool cookie_store(struct frame frame, __u32 offset, __u32 *words, __u64 length,
                                         int most) {
    /* One direct write anywhere in a tc program has the kernel copy every shared skb before it runs. */
    if (!frame.is_xdp)
        return bpf_skb_store_bytes(frame.skb, offset, words, length, 0) == 0;
    return cookie_copy_directly(frame, offset, words, length, most, true) ||
           bpf_xdp_store_bytes(frame.xdp, offset, words, length) == 0;
}
