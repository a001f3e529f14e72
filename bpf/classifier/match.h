/* Whether one rule matches a packet. */
#pragma once

#include "sets.h"

/* The part of a match that the rule's own line holds. */
static __always_inline bool rule_fits(const struct rule *rule, const struct packet *packet) {
#pragma unroll
    for (int i = 0; i < RULE_RANGES; i++) {
        if (field_of(packet, rule->field[i]) - rule->first[i] > rule->span[i])
            return false;
    }
    return rule->kinds >> (packet->kind % KINDS) & 1 &&
           (packet->fields[FIELD_TCP_FLAGS] & rule->flags_mask) == rule->flags_value;
}

static __always_inline bool payload_holds(const struct check *check, const struct packet *packet) {
    const __u64 *bytes = (const __u64 *)&packet->payload[check->argument % 256];

    return check->extent <= packet->payload_length && (bytes[0] & check->right[0]) == check->left[0] &&
           (bytes[1] & check->right[1]) == check->left[1];
}

static __always_inline bool check_holds(const struct check *check, __u32 line, const struct ruleset *ruleset,
                                        const struct packet *packet) {
    /* An address is named by its low half, which follows its high half. */
    bool is_address = check->field <= FIELD_DST_LOW;
    __u64 high = is_address ? field_of(packet, check->field - 1) : 0, low = field_of(packet, check->field);

    switch (check->type) {
    case CHECK_RANGE:
        return !is_wide_below(high, low, check->left[0], check->left[1]) &&
               !is_wide_below(check->right[0], check->right[1], high, low);
    case CHECK_KIND:
        return check->argument >> (packet->kind % KINDS) & 1;
    case CHECK_SET:
        return set_has(ruleset->pool, line + check->extent, high, low);
    case CHECK_LIST:
        return list_has(&ruleset->lists[packet->ipv6 & 1][check->argument % MAX_LISTS], ruleset->pool, high,
                        low);
    default:
        return payload_holds(check, packet);
    }
}

__noinline int run_check(__u32 line, const struct ruleset *ruleset, const struct packet *packet) {
    const union line *found = ruleset ? store_line(ruleset->pool, line) : NULL;

    if (!found || !packet)
        return CHECK_FAILS;
    return check_holds(&found->check, line, ruleset, packet) ? found->check.if_true : found->check.if_false;
}

/* The rest: fields with several values, lists, payloads and `except`, as checks that only jump forward. */
__noinline int checks_hold(__u32 line, const struct ruleset *ruleset, const struct packet *packet) {
#pragma nounroll
    for (int checks = 0; checks < MAX_CHECKS; checks++) {
        __u32 next = run_check(line, ruleset, packet);

        if (next >= CHECK_MATCHES)
            return next == CHECK_MATCHES;
        line += next;
    }
    return false;
}
