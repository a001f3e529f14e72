import { Textarea } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { Form } from "@/shared/components/Form";
import { notifyDone } from "@/shared/components/notify";
import { useFields } from "@/shared/components/useFields";
import { splitValues } from "@/shared/policy/pasted";

interface Props {
  /** The setting's key in the request, under which its errors come. */
  field: string;
  label: string;
  description: string;
  saved: string[];
  /** Gives the networks as the server spells them. */
  save: (networks: string[]) => Promise<string[] | undefined>;
}

export function NetworksForm({ field, label, description, saved, save }: Props) {
  const saving = useMutation({ mutationFn: save });
  const { values, set, bind, failure } = useFields({ [field]: saved.join("\n") }, saving.error);
  const submit = () =>
    saving.mutate(splitValues(values[field] ?? ""), {
      onSuccess(networks = []) {
        set({ [field]: networks.join("\n") });
        notifyDone(`${label} are saved.`);
      },
    });
  return (
    <Form submit="Save" onSubmit={submit} pending={saving.isPending} failure={failure}>
      <Textarea
        aria-label={label}
        placeholder="One address or network on each line"
        description={description}
        autosize
        minRows={4}
        spellCheck={false}
        {...bind(field)}
      />
    </Form>
  );
}
