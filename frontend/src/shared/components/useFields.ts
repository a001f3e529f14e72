import { type ChangeEvent, useState } from "react";
import { ApiError } from "@/shared/api/client";

/** Whether an error's field, such as `hosts.role` or `networks[2]`, is `path` or lies within it. */
export const within = (field: string, path: string) =>
  field === path || field.startsWith(`${path}.`) || field.startsWith(`${path}[`);

/** A form's text fields, named as in the request, so that each of the server's errors finds its field. */
export function useFields<Values extends Record<string, string>>(initial: Values, error: Error | null) {
  const [values, setValues] = useState(initial);
  const errors = error instanceof ApiError ? error.fields : [];
  const errorAt = (key: string) =>
    errors
      .flatMap(({ field, message }) => (within(field, key) ? message : []))
      .slice(0, 3)
      .join("; ") || undefined;
  const set = (part: Partial<Values>) => setValues((current) => ({ ...current, ...part }));
  return {
    values,
    set,
    /** The error, unless a field shows it. */
    failure: Object.keys(values).some(errorAt) ? null : error,
    bind: (key: keyof Values & string) => ({
      value: values[key],
      error: errorAt(key),
      onChange: (event: ChangeEvent<{ value: string }>) =>
        set({ [key]: event.currentTarget.value } as Values),
    }),
  };
}
