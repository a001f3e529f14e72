import { AddHost } from "@/features/hosts/AddHost";
import { FirstSteps } from "@/features/welcome/FirstSteps";

export function HomePage() {
  return <FirstSteps addHost={<AddHost />} />;
}
