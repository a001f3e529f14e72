import { Code, TextInput } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { useNavigate } from "@tanstack/react-router";
import { api, type Schemas, unwrap } from "@/shared/api/client";
import { named } from "@/shared/api/queries";
import { useCan } from "@/shared/api/session";
import { ConfirmButton } from "@/shared/components/ConfirmButton";
import { DialogButton } from "@/shared/components/DialogButton";
import { Form } from "@/shared/components/Form";
import { useFields } from "@/shared/components/useFields";
import { formatLabels, readLabels } from "@/shared/policy/labels";

type Host = Schemas["HostSummary"];

function LabelsForm({ host, close }: { host: Host; close: () => void }) {
  const save = useMutation({
    mutationFn: (text: string) =>
      unwrap(
        api.PATCH("/api/v1/hosts/{name}", {
          ...named(host.name),
          body: { labels: readLabels(text, "labels") },
        }),
      ),
    onSuccess: close,
  });
  const { values, bind, failure } = useFields({ labels: formatLabels(host.labels) }, save.error);
  return (
    <Form
      submit="Save"
      onSubmit={() => save.mutate(values.labels)}
      onCancel={close}
      pending={save.isPending}
      failure={failure}
    >
      <TextInput
        label="Labels"
        placeholder="role=web, site=fra"
        description="The host gains and loses policies as soon as you save."
        data-autofocus
        {...bind("labels")}
      />
    </Form>
  );
}

export function HostControls({ host }: { host: Host }) {
  const navigate = useNavigate();
  if (!useCan("operator")) return null;
  async function remove() {
    await unwrap(api.DELETE("/api/v1/hosts/{name}", named(host.name)));
    await navigate({ to: "/hosts" });
  }
  return (
    <>
      <DialogButton label="Edit labels" title="Edit labels" variant="default">
        {(close) => <LabelsForm host={host} close={close} />}
      </DialogButton>
      <ConfirmButton
        title={`Remove ${host.name}`}
        consequence={
          <>
            Its credential is revoked. It goes on enforcing its last rules until someone runs{" "}
            <Code>floodwall-agent off</Code> there.
          </>
        }
        action={remove}
      >
        Remove
      </ConfirmButton>
    </>
  );
}
