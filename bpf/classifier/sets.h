/* Sets of ranges: a field's several values, and lists of millions of addresses. */
#pragma once

#include "maps.h"

/* Enough halvings for the longest list, when its directory tells nothing. */
#define MAX_SEARCH_STEPS 24
#define POSITIONS_PER_LINE (LINE_BYTES / 4)
#define NARROW_PER_LINE (LINE_BYTES / 8)
#define WIDE_PER_LINE (LINE_BYTES / 32)

struct search {
    __u64 high;
    __u64 low;
    __u32 store;
    __u32 ranges;
    /* The first range that ends at the value or after it is one of these, both included. */
    __u32 first;
    __u32 last;
};

/* The searches use no branch on the data, which the CPU could not predict under random sources. */
static __always_inline __u64 is_below(__u64 left, __u64 right) {
    return ((~left & right) | (~(left ^ right) & (left - right))) >> 63;
}

static __always_inline __u64 is_wide_below(__u64 high, __u64 low, __u64 other_high, __u64 other_low) {
    return ((~high & other_high) | (~(high ^ other_high) & (high - other_high - is_below(low, other_low)))) >>
           63;
}

/* A last range, which starts after it ends, stands behind every set so that a search always ends on one. */
static __always_inline int search_ranges(const struct search *search, bool wide) {
    void *lines = search ? entry(&fw_stores, search->store) : NULL;

    if (!lines)
        return false;
    __u64 at = search->first, left = search->last - search->first;

#pragma nounroll
    for (int step = 0; step < MAX_SEARCH_STEPS; step++) {
        __u64 half = left / 2, probe = at + half, behind;
        const union line *line =
            entry(lines, search->ranges + probe / (wide ? WIDE_PER_LINE : NARROW_PER_LINE));

        if (!line)
            break;
        const __u64 *range = line->wide[probe % WIDE_PER_LINE];
        const __u32 *pair = line->narrow[probe % NARROW_PER_LINE];

        if (!left && wide)
            return !is_wide_below(search->high, search->low, range[0], range[1]) &&
                   !is_wide_below(range[2], range[3], search->high, search->low);
        if (!left)
            return pair[0] <= search->low && search->low <= pair[1];
        behind = wide ? is_wide_below(range[2], range[3], search->high, search->low)
                      : (pair[1] - search->low) >> 63;
        opaque(behind);
        at += behind * (left - half);
        left = half;
    }
    return false;
}

__noinline int search_narrow(const struct search *search) {
    return search_ranges(search, false);
}

__noinline int search_wide(const struct search *search) {
    return search_ranges(search, true);
}

static __always_inline __u32 position_at(void *lines, __u32 directory, __u64 cut) {
    const union line *line = entry(lines, directory + cut / POSITIONS_PER_LINE);

    return line ? line->positions[cut % POSITIONS_PER_LINE] : 0;
}

__noinline int set_has(__u32 store, __u32 at, __u64 high, __u64 low) {
    void *lines = entry(&fw_stores, store);
    const union line *line = lines ? entry(lines, at) : NULL;

    if (!line)
        return false;
    const struct set *set = &line->set;
    __u64 half = set->cuts_low ? low : high, cut = (half - set->origin) >> (set->shift % 64);

    if (half < set->origin || cut >= set->cuts || (set->cuts_low && high != set->high))
        return false;
    struct search search = {
        .high = high,
        .low = low,
        .store = store,
        .ranges = at + set->ranges,
        .first = position_at(lines, at + 1, cut),
        .last = position_at(lines, at + 1, cut + 1),
    };

    return set->wide ? search_wide(&search) : search_narrow(&search);
}

static __always_inline bool list_has(const struct list *list, __u32 pool, __u64 high, __u64 low) {
    if (list->added && set_has(pool, list->added, high, low))
        return true;
    return set_has(list->store, list->base, high, low) &&
           !(list->removed && set_has(pool, list->removed, high, low));
}
