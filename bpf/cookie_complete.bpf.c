/* Completes own cookies. It does not load on a kernel without bpf_sk_assign_tcp_reqsk, which is the probe. */
#define WITH_OWN_COOKIE
#include "cookie/complete.h"
