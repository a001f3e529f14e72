/* What the engines ask of the listening socket. */
#pragma once

#include "segment.h"

/* Only the fields that are read. libbpf finds them in the running kernel. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct sock {
    struct sock_common {
        struct {
            struct net *net;
        } skc_net;
    } __sk_common;
    __u32 sk_ack_backlog;
    __u32 sk_max_ack_backlog;
};

struct tcp_sock {
    struct {
        struct {
            struct sock sk;
        } icsk_inet;
    } inet_conn;
    bool is_mptcp;
};
#pragma clang attribute pop

#include <bpf/bpf_core_read.h>

/* The caller releases it. It may be a connection, a request, a TIME_WAIT socket or a listener. */
static __always_inline struct bpf_sock *cookie_find_socket(struct frame frame,
                                                           struct cookie_segment *segment) {
    return bpf_skc_lookup_tcp(frame.skb, &segment->tuple, cookie_tuple_size(segment), BPF_F_CURRENT_NETNS, 0);
}

static __always_inline bool cookie_is_mptcp(const struct tcp_sock *listener) {
    return bpf_core_field_exists(listener->is_mptcp) && listener->is_mptcp;
}

static __always_inline bool cookie_accept_queue_is_full(const struct tcp_sock *listener) {
    const struct sock *sk = &listener->inet_conn.icsk_inet.sk;

    return sk->sk_ack_backlog > sk->sk_max_ack_backlog;
}

/* The kernel's cookie. It is negative until the SYN queue is full, unless net.ipv4.tcp_syncookies is 2. */
static __always_inline __s64 cookie_of_listener(struct bpf_sock *listener, struct cookie_segment *segment) {
    __u64 length = cookie_tcp_header_length(segment);

    opaque(length);
    if (length < sizeof(struct tcphdr) || length > COOKIE_HEADER_BYTES)
        return -1;
    return bpf_tcp_gen_syncookie(listener, &segment->ip6, sizeof(segment->ip6), &segment->tcp, length);
}

static __always_inline bool cookie_listener_accepts(struct bpf_sock *listener,
                                                    struct cookie_segment *segment) {
    return bpf_tcp_check_syncookie(listener, &segment->ip6, sizeof(segment->ip6), &segment->tcp,
                                   sizeof(segment->tcp)) == 0;
}
