// The usual way to keep a blocklist in XDP: the kernel's longest-prefix-match trie.
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define TRIE(name, address_type)                                                                             \
    struct name##_key {                                                                                      \
        __u32 prefix_length;                                                                                 \
        address_type address;                                                                                \
    };                                                                                                       \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_LPM_TRIE);                                                                 \
        __uint(map_flags, BPF_F_NO_PREALLOC);                                                                \
        __uint(max_entries, 1 << 20);                                                                        \
        __type(key, struct name##_key);                                                                      \
        __type(value, __u32);                                                                                \
    } name SEC(".maps")

TRIE(ipv4, __be32);
TRIE(ipv6, struct in6_addr);

SEC("xdp")
int drop_listed(struct xdp_md *context) {
    void *end = (void *)(long)context->data_end;
    struct ethhdr *ethernet = (void *)(long)context->data;
    struct iphdr *header4 = (void *)(ethernet + 1);
    struct ipv6hdr *header6 = (void *)(ethernet + 1);

    if ((void *)(header6 + 1) > end)
        return XDP_PASS;
    if (ethernet->h_proto == bpf_htons(ETH_P_IP)) {
        struct ipv4_key key = {32, header4->saddr};
        return bpf_map_lookup_elem(&ipv4, &key) ? XDP_DROP : XDP_PASS;
    }
    if (ethernet->h_proto == bpf_htons(ETH_P_IPV6)) {
        struct ipv6_key key = {128, header6->saddr};
        return bpf_map_lookup_elem(&ipv6, &key) ? XDP_DROP : XDP_PASS;
    }
    return XDP_PASS;
}
