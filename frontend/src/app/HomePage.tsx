import { AddHost } from "@/features/hosts/AddHost";
import { OverviewPage } from "@/features/overview/OverviewPage";
import { FirstSteps } from "@/features/welcome/FirstSteps";

export function HomePage() {
  return (
    <OverviewPage>
      <FirstSteps addHost={<AddHost />} />
    </OverviewPage>
  );
}
