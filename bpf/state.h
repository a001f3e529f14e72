/* What the classifier calls to learn a packet's state, and to tell the memory of a packet that has passed. */
#pragma once

#include "state/connections.h"
#include "state/fragments.h"
#include "state/guests.h"
#include "state/sockets.h"

#ifdef WITH_COOKIES
#include "cookie/group.h"

static __always_inline bool has_own_cookie(struct frame frame, const struct flow *flow) {
    const struct cookie_port *port = entry(&cookie_ports, bpf_ntohs(flow->local_port));
    struct cookie_segment *segment = entry(&cookie_scratch, 0);
    struct cookie_packet packet = {
        .l3_offset = flow->network_offset, .l4_offset = flow->transport_offset, .ipv6 = flow->ipv6};

    return port && (port->valid_through || cookie_port_is_grouped(bpf_ntohs(flow->local_port))) && segment &&
           cookie_read(frame, &packet, segment) && cookie_read_clock(segment) && cookie_check(segment);
}
#else
#define has_own_cookie(frame, flow) false
#endif

enum recalled {
    RECALLED_NOTHING,
    RECALLED_ENDED,
    RECALLED_LIVE,
};

static __always_inline enum recalled recall(struct memory *memory, const struct flow *flow,
                                            enum port_use use) {
    if (!port_is_used(memory, use, flow->local_port))
        return RECALLED_NOTHING;
    const __u64 *record = find_record(set_of(flow), flow);

    if ((record && record_holds(read_once(*record), flow->hash, flow->now)) ||
        has_spilled(memory, flow, use == USE_GROUP ? 0 : HASHED_LOCAL))
        return RECALLED_LIVE;
    return record ? RECALLED_ENDED : RECALLED_NOTHING;
}

/*
 * A whole batch from the NIC is judged before any of it reaches TCP. Only the client's first segment proves
 * its cookie, so the flow is noted for those that follow it before there is a socket.
 */
static __always_inline bool has_cookie(struct frame frame __attribute__((unused)), struct memory *memory,
                                       struct flow *flow) {
    __u64 *note = cell_of(memory->cookies, flow->hash);

    if (memory->cookies_until > flow->now && record_holds(*note, flow->hash, flow->now))
        return true;
    if (!has_kernel_cookie(flow) && !has_own_cookie(frame, flow))
        return false;
    /* The stand-in has no key, and so no hash worth trusting. */
    if (memory->watching) {
        *note = record_of(flow->hash, 0, end_after(flow, COOKIE_SECONDS));
        renew(memory->cookies_until, end_after(flow, COOKIE_SECONDS));
    }
    return true;
}

static __always_inline enum state tcp_state(struct frame frame, struct memory *memory, struct flow *flow) {
    if (recall(memory, flow, USE_TCP) == RECALLED_LIVE || tcp_socket(frame, flow) == SOCKET_CONNECTED)
        return STATE_ESTABLISHED;
    if (flow->leaving)
        return STATE_NEW;
    return is_plain_ack(flow->tcp_flags) && has_cookie(frame, memory, flow) ? STATE_ESTABLISHED
                                                                            : STATE_INVALID;
}

static __always_inline enum state datagram_state(struct frame frame, struct memory *memory,
                                                 struct flow *flow) {
    enum recalled recalled = recall(memory, flow, USE_DATAGRAMS);

    if (recalled == RECALLED_LIVE)
        return STATE_ESTABLISHED;
    if (port_is_used(memory, USE_GROUP, flow->local_port)) {
        flow->hash = hash_with_ports(memory, flow, 0);
        if (recall(memory, flow, USE_GROUP) == RECALLED_LIVE)
            return STATE_ESTABLISHED;
    }
    /* A connected socket speaks for what it sent while nothing was watching. */
    enum socket_found socket = flow->protocol == IPPROTO_UDP ? udp_socket(frame, flow) : SOCKET_NONE;

    if (socket == SOCKET_CONNECTED && recalled == RECALLED_NOTHING)
        return STATE_ESTABLISHED;
    return socket != SOCKET_NONE && memory->doubt_sockets_until > flow->now ? STATE_UNKNOWN : STATE_NEW;
}

/* For a flow that has been read. One that is `leaving` is the quote in an ICMP error. */
static __always_inline int flow_state_in(struct frame frame, struct flow *flow) {
    struct memory *memory = entry(&state_memory_v1, 0);
    enum state state = STATE_NEW;

    if (!memory || !flow)
        return STATE_UNKNOWN;
    flow->now = memory_now(memory);
    flow->hash = flow_hash(memory, flow);
    if (flow->kind == FLOW_TCP)
        state = tcp_state(frame, memory, flow);
    else if (flow->kind == FLOW_DATAGRAM || flow->kind == FLOW_ECHO_REPLY)
        state = datagram_state(frame, memory, flow);
    else if (flow->kind == FLOW_LATER_FRAGMENT)
        state = later_fragment_state(memory, flow);
    if (state == STATE_ESTABLISHED)
        return state;
    if (!memory->watching || memory->doubt_all_until > flow->now ||
        (memory->forwards && is_for_unseen_guest(memory, flow, false)))
        return STATE_UNKNOWN;
    return flow->leaving && state == STATE_INVALID ? STATE_NEW : state;
}

FLOW_FUNCTION(flow_state)

static __always_inline enum state quoted_state(struct frame frame, const struct flow *error) {
    struct flow quote = {
        .network_offset = error->transport_offset + SHORT_HEADER_BYTES, .ipv6 = error->ipv6, .leaving = true};

    flow_read(frame, &quote);
    return flow_state(frame, &quote);
}

/* For whole UDP, the parser has already read all that a flow holds. */
static __always_inline void flow_of_datagram(struct flow *flow, const struct packet *packet) {
    const __u64 *fields = packet->fields;

    if (packet->ipv6) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            flow->remote.halves[half] = bpf_cpu_to_be64(fields[FIELD_SRC_HIGH + half]);
            flow->local.halves[half] = bpf_cpu_to_be64(fields[FIELD_DST_HIGH + half]);
        }
    } else {
        flow->remote.words[0] = bpf_htonl(fields[FIELD_SRC_LOW]);
        flow->local.words[0] = bpf_htonl(fields[FIELD_DST_LOW]);
    }
    flow->remote_port = bpf_htons(fields[FIELD_SRC_PORT]);
    flow->local_port = bpf_htons(fields[FIELD_DST_PORT]);
    flow->protocol = IPPROTO_UDP;
    flow->kind = FLOW_DATAGRAM;
}

static __always_inline enum state state_of(struct frame frame, const struct packet *packet) {
    /* A SYN flood pays for no lookup, and cannot pass a limit on what is new by repeating itself. */
    if (packet->kind == KIND_TCP && is_bare_syn(packet->fields[FIELD_TCP_FLAGS]))
        return STATE_NEW;
    struct flow flow = {.network_offset = packet->network_offset, .ipv6 = packet->ipv6};

    if (packet->kind == KIND_UDP)
        flow_of_datagram(&flow, packet);
    else
        flow_read(frame, &flow);
    enum state state = flow.kind == FLOW_ICMP_ERROR  ? quoted_state(frame, &flow)
                       : is_bare_syn(flow.tcp_flags) ? STATE_NEW
                                                     : (enum state)flow_state(frame, &flow);

    if (__builtin_expect(packet->kind & KIND_FIRST_FRAGMENT, 0))
        note_first_fragment(&flow, state);
    return state;
}

static __always_inline bool is_to_group(struct frame frame, const struct flow *flow) {
    __u8 spare = 0;
    const __u8 *mac = flow->network_offset ? frame_peek(frame, 0, &spare, 1) : NULL;

    return mac && *mac & 1;
}

__noinline int follow_segment(const struct flow *flow) {
    __u64 *place = flow ? find_record(set_of(flow), flow) : NULL, record = place ? read_once(*place) : 0;

    if (place && record_holds(record, flow->hash, flow->now))
        replace_record(place, record, after_receiving(flow, record));
    return 0;
}

/*
 * The memory learns who spoke first, and follows forwarded handshakes. The caller must also have asked for
 * the state of a first fragment, for the sake of the later ones.
 */
static __always_inline void state_passed(struct frame frame, const struct packet *packet) {
    struct memory *memory = entry(&state_memory_v1, 0);

    if (!memory || !memory->watching ||
        (packet->kind == KIND_TCP && !memory->forwards &&
         !port_is_used(memory, USE_TCP, bpf_htons(packet->fields[FIELD_DST_PORT]))))
        return;
    struct flow flow = {.network_offset = packet->network_offset, .ipv6 = packet->ipv6};

    if (packet->kind == KIND_UDP)
        flow_of_datagram(&flow, packet);
    else
        flow_read_in(frame, &flow);
    flow.now = memory_now(memory);
    flow.hash = flow_hash(memory, &flow);
    if (memory->forwards && !is_to_group(frame, &flow))
        is_for_unseen_guest(memory, &flow, true);
    if (flow.kind == FLOW_DATAGRAM)
        mark_heard(memory, &flow);
    else if (flow.kind == FLOW_TCP && port_is_used(memory, USE_TCP, flow.local_port))
        follow_segment(&flow);
}
