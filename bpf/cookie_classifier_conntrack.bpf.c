/* The same, for `validate_acks` on a host with NAT. It loads only where conntrack does. */
#define WITH_CONNTRACK
#include "cookie_classifier.bpf.c"
