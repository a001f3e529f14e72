// The benchmark's link, and the fixed verdicts that every filter is compared with.
#include <linux/bpf.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_helpers.h>

#define UNUSED __attribute__((unused))

const volatile __u32 towards_host;

// A frame that leaves this way arrives without an skb, as it would from a NIC.
SEC("xdp")
int to_host(void *context UNUSED) {
    return bpf_redirect(towards_host, 0);
}

SEC("xdp")
int xdp_drop(void *context UNUSED) {
    return XDP_DROP;
}

SEC("xdp")
int xdp_pass(void *context UNUSED) {
    return XDP_PASS;
}

SEC("tc")
int tc_drop(void *context UNUSED) {
    return TC_ACT_SHOT;
}
