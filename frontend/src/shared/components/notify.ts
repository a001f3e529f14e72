import { notifications } from "@mantine/notifications";

const show = (color: string, message: string, autoClose: number | false) =>
  notifications.show({ color, message, autoClose, closeButtonProps: { "aria-label": "Dismiss" } });

/** For the result of something that the user did, never for a poll. */
export const notifyDone = (message: string) => show("brand", message, 5000);
export const notifyFailure = (error: Error) => show("fault", error.message, false);
export const notifyWarning = (message: string) => show("warning", message, false);
