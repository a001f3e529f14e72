import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import type { Collection } from "./client";

/** A long collection, fetched a page at a time. Its data is the items so far. */
export function usePages<Item>(
  queryKey: unknown[],
  page: (cursor?: string) => Promise<Collection<Item>>,
  refetchInterval?: number,
) {
  return useInfiniteQuery({
    queryKey,
    queryFn: ({ pageParam }) => page(pageParam),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (last) => last.next,
    select: ({ pages }) => pages.flatMap(({ items }) => items),
    placeholderData: keepPreviousData,
    refetchInterval,
  });
}
