import { Checkbox, Group, NativeSelect, SimpleGrid, Stack, TextInput } from "@mantine/core";
import type { RuleFormState } from "./useRuleForm";

export function RateFields({ form }: { form: RuleFormState }) {
  const { values, set, bind } = form;
  return (
    <Stack gap="xs">
      <SimpleGrid cols={{ base: 2, xs: 3 }} spacing="sm">
        <TextInput label="Limit" placeholder="200, 10k or 50M" {...bind("limit", `rate.${values.unit}`)} />
        <NativeSelect
          label="Unit"
          data={[
            { value: "pps", label: "packets a second" },
            { value: "bps", label: "bits a second" },
          ]}
          {...bind("unit")}
        />
        {values.unit === "pps" && (
          <TextInput label="Burst" placeholder="One second's worth" {...bind("burst", "rate.burst")} />
        )}
      </SimpleGrid>
      <Checkbox.Group
        label="Count apart for each"
        description="With none ticked, all matching packets share the limit. A limit for each source does little against forged sources."
        value={values.per}
        onChange={(per) => set({ per })}
      >
        <Group my={6} gap="0.5rem 1rem">
          <Checkbox value="source" label="Source" />
          <Checkbox value="destination" label="Destination" />
          <Checkbox value="dst_port" label="Destination port" />
        </Group>
      </Checkbox.Group>
      {values.per.includes("source") && (
        <SimpleGrid cols={2} spacing="sm">
          <TextInput
            label="IPv4 source prefix"
            placeholder="/32"
            {...bind("prefixIpv4", "rate.prefix.ipv4")}
          />
          <TextInput
            label="IPv6 source prefix"
            placeholder="/64"
            {...bind("prefixIpv6", "rate.prefix.ipv6")}
          />
        </SimpleGrid>
      )}
    </Stack>
  );
}

export function CookieFields({ form }: { form: RuleFormState }) {
  const { values, set, bind } = form;
  const placeholder = "The host's";
  return (
    <Stack gap="xs">
      <SimpleGrid cols={2} spacing="sm">
        <TextInput
          label="Engage above (SYNs/s)"
          placeholder="Always on"
          {...bind("abovePps", "cookie.above_pps")}
        />
        <TextInput label="Most replies a second" {...bind("maxRepliesPps", "cookie.max_replies_pps")} />
      </SimpleGrid>
      <SimpleGrid cols={{ base: 2, xs: 4 }} spacing="sm">
        <TextInput label="IPv4 MSS" placeholder={placeholder} {...bind("mssIpv4", "cookie.mss.ipv4")} />
        <TextInput label="IPv6 MSS" placeholder={placeholder} {...bind("mssIpv6", "cookie.mss.ipv6")} />
        <TextInput
          label="Window scale"
          placeholder={placeholder}
          {...bind("windowScale", "cookie.window_scale")}
        />
        <TextInput label="Reply TTL" placeholder={placeholder} {...bind("cookieTtl", "cookie.ttl")} />
      </SimpleGrid>
      <Checkbox
        label="Validate ACKs, so that ACK floods drop early"
        checked={values.validateAcks}
        onChange={(event) => set({ validateAcks: event.currentTarget.checked })}
      />
    </Stack>
  );
}
