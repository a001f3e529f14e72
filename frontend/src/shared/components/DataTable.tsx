import { Table, VisuallyHidden } from "@mantine/core";
import type { ReactNode } from "react";
import classes from "./DataTable.module.css";

interface Column<Row> {
  title: string;
  cell: (row: Row) => ReactNode;
  /** Right-aligned, with digits of one width. */
  numeric?: boolean;
  /** The title is only for screen readers, as above a column of buttons. */
  untitled?: boolean;
  width?: number | string;
}

interface Props<Row> {
  label: string;
  columns: (Column<Row> | false)[];
  rows: readonly Row[];
  rowKey: (row: Row) => string | number;
  /** Shown in the table's place when it has no rows. */
  empty?: ReactNode;
}

/** A table that becomes a stack of cards on a phone, where each cell carries its column's title. */
export function DataTable<Row>({ label, columns, rows, rowKey, empty }: Props<Row>) {
  if (empty && !rows.length) return empty;
  const shown = columns.filter((column) => column !== false);
  return (
    <Table aria-label={label} className={classes.table}>
      <Table.Thead>
        <Table.Tr>
          {shown.map(({ title, numeric, untitled, width }) => (
            <Table.Th key={title} w={width} data-numeric={numeric}>
              {untitled ? <VisuallyHidden>{title}</VisuallyHidden> : title}
            </Table.Th>
          ))}
        </Table.Tr>
      </Table.Thead>
      <Table.Tbody>
        {rows.map((row) => (
          <Table.Tr key={rowKey(row)}>
            {shown.map(({ title, cell, numeric, untitled }, index) => (
              <Table.Td
                key={title}
                data-title={index && !untitled ? title : undefined}
                data-numeric={numeric}
              >
                {cell(row)}
              </Table.Td>
            ))}
          </Table.Tr>
        ))}
      </Table.Tbody>
    </Table>
  );
}
