/* Counts the handshakes of the listener's cookie, on a kernel that cannot complete an own one. */
#include "cookie/complete.h"
