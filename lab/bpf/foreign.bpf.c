// Stands in for another tool's program, such as a load balancer, that holds a lab host's XDP hook.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

SEC("xdp")
int xdp_lb(void *context __attribute__((unused))) {
    return XDP_PASS;
}
