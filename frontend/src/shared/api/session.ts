import { createContext, use } from "react";

export const ROLES = ["viewer", "operator", "admin"] as const;
export type Role = (typeof ROLES)[number];

export const SessionContext = createContext<{ user: string; role: Role }>({ user: "", role: "viewer" });

export const useSession = () => use(SessionContext);

/** Whether the user holds this role or a higher one. A control that they cannot use is not shown. */
export function useCan(role: Role): boolean {
  return ROLES.indexOf(useSession().role) >= ROLES.indexOf(role);
}
