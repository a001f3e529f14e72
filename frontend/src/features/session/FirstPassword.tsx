import { Text, TextInput, Title } from "@mantine/core";
import { api, unwrap } from "@/shared/api/client";
import { Form } from "@/shared/components/Form";
import { NewPassword } from "@/shared/components/NewPassword";
import { useFields } from "@/shared/components/useFields";
import { useOpenSession } from "./api";

export function FirstPassword({ token, onDone }: { token: string; onDone: () => void }) {
  const setUp = useOpenSession((password: string) =>
    unwrap(api.POST("/api/v1/setup", { body: { token, password } })),
  );
  const { values, bind, failure } = useFields({ password: "" }, setUp.error);
  return (
    <Form
      submit="Set the password"
      onSubmit={() => setUp.mutate(values.password, { onSuccess: onDone })}
      pending={setUp.isPending}
      failure={failure}
    >
      <title>Welcome · Floodwall</title>
      <Title order={1}>Welcome</Title>
      <Text c="dimmed">Choose the admin's password. This link works once.</Text>
      <TextInput label="Name" value="admin" readOnly variant="filled" autoComplete="username" />
      <NewPassword autoFocus {...bind("password")} />
    </Form>
  );
}
