/* The classifier of an interface that has cookie rules. A tail call would not outlive the agent. */
#define WITH_COOKIES
#include "cookie.h"

#include "classifier.bpf.c"
