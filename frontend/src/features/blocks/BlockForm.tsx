import { Alert, List, NativeSelect, SimpleGrid, Stack, TextInput } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { api, unwrap } from "@/shared/api/client";
import { Form } from "@/shared/components/Form";
import { notifyDone, notifyWarning } from "@/shared/components/notify";
import { useFields } from "@/shared/components/useFields";
import { plural } from "@/shared/format/numbers";
import { readLabels } from "@/shared/policy/labels";
import { CurrentBlocks } from "./CurrentBlocks";

const BLANK = { address: "", expires_in: "1h", hosts: "", reason: "" };
const LIFETIMES = {
  "10m": "10 minutes",
  "1h": "1 hour",
  "6h": "6 hours",
  "1d": "1 day",
  "7d": "7 days",
  "": "Until lifted",
};
const SECONDS_TO_WAIT = 5;

function block({ address, expires_in, hosts, reason }: typeof BLANK, dry_run: boolean) {
  const body = {
    address,
    expires_in: expires_in || null,
    hosts: readLabels(hosts, "hosts"),
    reason: reason || null,
  };
  return unwrap(api.POST("/api/v1/blocks", { body, params: { query: { dry_run } } }));
}

/** Says how many kernels hold the block, once the hosts have answered. */
async function announce(address: string, policy: string) {
  const params = { path: { name: policy }, query: { wait: SECONDS_TO_WAIT, rules: false } };
  const status = await unwrap(api.GET("/api/v1/policies/{name}/status", { params })).catch(() => undefined);
  const applied = status?.hosts.filter((host) => host.state === "applied").length;
  if (applied && applied === status?.hosts.length) {
    notifyDone(`${address} is blocked on ${plural(applied, "host")}.`);
  } else {
    notifyWarning(
      `The block of ${address} is saved, but not every host is known to hold it. See the policy ${policy}.`,
    );
  }
}

export function BlockForm({ close }: { close: () => void }) {
  const attempt = useMutation({
    /** Gives the warnings that stopped it, unless they have been `heeded`. */
    async mutationFn({ asked, heeded }: { asked: typeof BLANK; heeded: boolean }) {
      const warnings = heeded ? [] : (await block(asked, true)).warnings;
      if (warnings.length) return warnings;
      const { address, policy } = await block(asked, false);
      announce(address, policy);
      close();
      return undefined;
    },
  });
  const { values, bind, failure } = useFields(BLANK, attempt.error);
  const warnings = attempt.variables?.asked === values ? attempt.data : undefined;

  return (
    <Stack>
      <Form
        submit={warnings ? "Block all the same" : "Block"}
        onSubmit={() => attempt.mutate({ asked: values, heeded: Boolean(warnings) })}
        onCancel={close}
        pending={attempt.isPending}
        failure={failure}
      >
        <SimpleGrid cols={{ base: 1, xs: 2 }} spacing="sm">
          <TextInput
            label="Address or network"
            placeholder="203.0.113.7"
            required
            data-autofocus
            {...bind("address")}
          />
          <NativeSelect
            label="For"
            data={Object.entries(LIFETIMES).map(([value, label]) => ({ value, label }))}
            {...bind("expires_in")}
          />
          <TextInput label="On hosts with the labels" placeholder="Every host" {...bind("hosts")} />
          <TextInput label="Reason" placeholder="For the audit log" {...bind("reason")} />
        </SimpleGrid>
        {warnings && (
          <Alert color="warning" title="Nothing is blocked yet">
            <List size="sm">
              {warnings.map((warning) => (
                <List.Item key={warning}>{warning}</List.Item>
              ))}
            </List>
          </Alert>
        )}
      </Form>
      <CurrentBlocks />
    </Stack>
  );
}
