import { Button, Select } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { hostsQuery } from "@/shared/api/queries";
import { UnitSwitch } from "@/shared/live/units";
import { type ChangeView, RANGES, type View } from "./view";

type Scope = View["scope"];

const option = ({ host, label }: Scope) => ({
  value: JSON.stringify({ host, label }),
  label: [host, ...(label ?? [])].filter(Boolean).join(", ") || "All hosts",
});

function ScopeSelect({ scope, onChange }: { scope: Scope; onChange: (scope: Scope) => void }) {
  const hosts = useQuery(hostsQuery);
  const data = useMemo(() => {
    const pairs = hosts.data?.flatMap(({ labels }) => Object.entries(labels).map((pair) => pair.join("=")));
    const groups = [
      { group: "Fleet", items: [option({})] },
      { group: "Labels", items: [...new Set(pairs)].toSorted().map((pair) => option({ label: [pair] })) },
      { group: "Hosts", items: hosts.data?.map(({ name }) => option({ host: name })) ?? [] },
    ];
    const current = option(scope);
    const listed = groups.some(({ items }) => items.some(({ value }) => value === current.value));
    return listed ? groups : [{ group: "Chosen", items: [current] }, ...groups];
  }, [hosts.data, scope]);
  return (
    <Select
      aria-label="Hosts shown"
      w={190}
      flex="1 1 auto"
      searchable
      limit={100}
      allowDeselect={false}
      nothingFoundMessage="No such host or label"
      data={data}
      value={option(scope).value}
      onFocus={({ currentTarget }) => currentTarget.select()}
      onDropdownOpen={() => hosts.refetch()}
      onChange={(value) => value && onChange(JSON.parse(value))}
    />
  );
}

const RANGE_OPTIONS = Object.entries(RANGES).map(([value, { label }]) => ({ value, label }));

export function Controls({ view, change }: { view: View; change: ChangeView }) {
  return (
    <>
      <ScopeSelect scope={view.scope} onChange={(scope) => change({ scope })} />
      <Select
        aria-label="Time range"
        w={150}
        allowDeselect={false}
        placeholder="Zoomed in"
        data={RANGE_OPTIONS}
        value={view.zoom ? null : view.range}
        onChange={(range) => change({ range: range as View["range"], zoom: undefined })}
      />
      {view.zoom && (
        <Button variant="light" onClick={() => change({ zoom: undefined })}>
          Back to now
        </Button>
      )}
      <UnitSwitch unit={view.unit} onChange={(unit) => change({ unit })} />
    </>
  );
}
