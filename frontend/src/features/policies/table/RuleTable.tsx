import { VisuallyHidden } from "@mantine/core";
import { useWindowVirtualizer } from "@tanstack/react-virtual";
import { useLayoutEffect, useRef, useState } from "react";
import type { Rule } from "@/shared/policy/document";
import { RuleRow } from "./RuleRow";
import classes from "./RuleTable.module.css";
import type { RowActions } from "./useRowActions";
import type { RuleFacts } from "./useRuleFacts";

const USUAL_ROW_HEIGHT = 55;

export interface Row {
  rule: Rule;
  /** Its place in the policy, which a search does not change. */
  index: number;
}

interface Props {
  rows: Row[];
  factsOf: (rule: Rule) => RuleFacts;
  /** Left out for those who may only look. */
  actions?: RowActions;
  /** A rule to scroll to and focus. A new object asks again. */
  shown?: { name: string };
}

/** Only the rows in view are drawn, so that thousands of rules cost no more than twenty. */
export function RuleTable({ rows, factsOf, actions, shown }: Props) {
  const body = useRef<HTMLTableSectionElement>(null);
  const [top, setTop] = useState(0);
  // Banners come and go above the table, so its place on the page is taken after every render.
  useLayoutEffect(() =>
    setTop(Math.round((body.current?.getBoundingClientRect().top ?? 0) + window.scrollY)),
  );

  const virtual = useWindowVirtualizer({
    count: rows.length,
    estimateSize: () => USUAL_ROW_HEIGHT,
    overscan: 8,
    scrollMargin: top,
    scrollPaddingStart: 120,
    scrollPaddingEnd: 100,
    useFlushSync: false,
  });
  const items = virtual.getVirtualItems();
  const above = (items[0]?.start ?? top) - top;
  const below = virtual.getTotalSize() - ((items.at(-1)?.end ?? top) - top);

  const served = useRef(shown);
  useLayoutEffect(() => {
    if (!shown || served.current === shown) return;
    const place = rows.findIndex((row) => row.rule.name === shown.name);
    const handle = body.current?.querySelector<HTMLElement>(`[data-index="${place}"] button`);
    if (place >= 0) virtual.scrollToIndex(place);
    // A row that is far away is drawn only after the scroll, and is focused then.
    if (handle || place < 0) served.current = shown;
    handle?.focus({ preventScroll: true });
  });

  return (
    <table className={classes.table} aria-label="Rules" aria-rowcount={rows.length + 1}>
      <thead>
        <tr className={classes.row} aria-rowindex={1}>
          <th className={classes.order}>#</th>
          <th>Rule</th>
          <th>Layer</th>
          <th className={classes.rate}>Matching now</th>
          <th className={classes.expiry}>Expires</th>
          <th className={classes.controls}>
            <VisuallyHidden>Controls</VisuallyHidden>
          </th>
        </tr>
      </thead>
      <tbody ref={body} style={{ paddingTop: above, paddingBottom: below }}>
        {items.map(({ index: place }) => {
          const { rule, index } = rows[place] as Row;
          return (
            <RuleRow
              key={rule.name}
              ref={virtual.measureElement}
              place={place}
              index={index}
              rule={rule}
              actions={actions}
              {...factsOf(rule)}
            />
          );
        })}
      </tbody>
    </table>
  );
}
