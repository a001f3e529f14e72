import { PasswordInput, type PasswordInputProps } from "@mantine/core";

export function NewPassword(props: PasswordInputProps) {
  return (
    <PasswordInput
      label="New password"
      description="At least 12 characters."
      autoComplete="new-password"
      required
      aria-invalid={Boolean(props.error)}
      visibilityToggleButtonProps={{ "aria-label": "Show what is typed", tabIndex: 0 }}
      {...props}
    />
  );
}
