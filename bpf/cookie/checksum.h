/* The Internet checksum, summed in the byte order of memory. */
#pragma once

#include "segment.h"

static __always_inline __u64 cookie_sum(const __u32 *words, int count) {
    __u64 sum = 0;

#pragma unroll
    for (int i = 0; i < count; i++)
        sum += words[i];
    return sum;
}

/* Gives 0 for the sum of bytes that hold their own correct checksum. */
static __always_inline __u16 cookie_checksum(__u64 sum) {
    sum = (sum & 0xffffffff) + (sum >> 32);
    sum = (sum & 0xffff) + (sum >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    return ~(sum + (sum >> 16));
}

/* It serves the reply too, since swapping the addresses leaves their sum alone. */
static __always_inline __u64 cookie_pseudo_header(const struct cookie_segment *segment, __u32 tcp_length) {
    __u64 sum = bpf_htonl(IPPROTO_TCP + tcp_length);

    return sum +
           (segment->ipv6 ? cookie_sum(&segment->ip_words[2], 8) : cookie_sum(&segment->ip_words[3], 2));
}

/* Sums up to one buffer of the frame's bytes. */
static __always_inline __s64 cookie_sum_chunk(struct frame frame, struct cookie_segment *segment,
                                              __u32 offset, __u64 length) {
    __builtin_memset(segment->buffer, 0, sizeof(segment->buffer));
    if (!frame_copy_some(frame, offset, segment->buffer, length, COOKIE_CHUNK_BYTES))
        return -1;
    return bpf_csum_diff(NULL, 0, segment->buffer, sizeof(segment->buffer), 0);
}

static __always_inline bool cookie_ipv4_is_sound(struct frame frame, const struct cookie_packet *packet,
                                                 struct cookie_segment *segment) {
    __u32 length = packet->l4_offset - packet->l3_offset;

    if (length == sizeof(struct iphdr))
        return cookie_checksum(cookie_sum(segment->ip_words, 5)) == 0;
    __s64 sum = cookie_sum_chunk(frame, segment, packet->l3_offset, length);

    return sum >= 0 && cookie_checksum(sum) == 0;
}

/* It follows cookie_read_options. */
static __always_inline bool cookie_is_sound(struct frame frame, const struct cookie_packet *packet,
                                            struct cookie_segment *segment) {
    __u64 sum = cookie_pseudo_header(segment, segment->tcp_length) + cookie_sum(segment->tcp_words, 15);
    __u32 done = cookie_tcp_header_length(segment);

#pragma nounroll
    for (int i = 0; i < COOKIE_CHUNKS && done < segment->tcp_length; i++, done += COOKIE_CHUNK_BYTES) {
        __s64 part = cookie_sum_chunk(frame, segment, packet->l4_offset + done, segment->tcp_length - done);

        if (part < 0)
            return false;
        sum += part;
    }
    return done >= segment->tcp_length && cookie_checksum(sum) == 0 &&
           (segment->ipv6 || cookie_ipv4_is_sound(frame, packet, segment));
}
