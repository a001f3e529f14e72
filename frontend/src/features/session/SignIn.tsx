import { Alert, Code, Stack, TextInput, Title } from "@mantine/core";
import { api, type Schemas, unwrap } from "@/shared/api/client";
import { Form } from "@/shared/components/Form";
import { useFields } from "@/shared/components/useFields";
import { useOpenSession } from "./api";

export function SignInForm({ name }: { name: string }) {
  const signIn = useOpenSession((body: Schemas["SignIn"]) => unwrap(api.POST("/api/v1/session", { body })));
  const { values, bind, failure } = useFields({ name, password: "" }, signIn.error);
  return (
    <Form
      submit="Sign in"
      onSubmit={() => signIn.mutate(values)}
      pending={signIn.isPending}
      failure={failure}
    >
      <TextInput
        label="Name"
        required
        autoFocus={!name}
        autoComplete="username"
        autoCapitalize="none"
        {...bind("name")}
      />
      <TextInput
        label="Password"
        type="password"
        required
        data-autofocus
        autoComplete="current-password"
        {...bind("password")}
      />
    </Form>
  );
}

export function SignIn({ setupNeeded }: { setupNeeded?: boolean }) {
  return (
    <Stack gap="sm">
      <title>Sign in · Floodwall</title>
      <Title order={1}>Sign in</Title>
      {setupNeeded && (
        <Alert title="No password is set yet">
          Open the link that <Code>floodwall serve</Code> printed when it started. If it is lost,{" "}
          <Code>floodwall serve --reset-admin</Code> prints a new one.
        </Alert>
      )}
      <SignInForm name="" />
    </Stack>
  );
}
