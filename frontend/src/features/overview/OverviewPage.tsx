import { Grid, SegmentedControl } from "@mantine/core";
import type { ReactNode } from "react";
import { type Breakdown, SERIES } from "@/shared/charts/series";
import { TrafficChart } from "@/shared/charts/TrafficChart";
import { Loaded } from "@/shared/components/Loaded";
import { Page } from "@/shared/components/Page";
import { Panel } from "@/shared/components/Panel";
import { useLive } from "@/shared/live/useLive";
import { BusiestHosts, BusiestRules } from "./Busiest";
import { Controls } from "./Controls";
import { Health } from "./Health";
import { Situation } from "./Situation";
import { TopTraffic } from "./TopTraffic";
import { Totals } from "./Totals";
import { useTraffic } from "./useTraffic";
import { type ChangeView, useView, type View } from "./view";

const BREAKDOWNS = [
  { value: "verdict", label: "By verdict" },
  { value: "layer", label: "By layer" },
];

/** All that changes each second. The controls above it are not drawn again. */
function LivePanels({ view, change, children }: { view: View; change: ChangeView; children: ReactNode }) {
  const { scope, unit, by } = view;
  const live = useLive(scope);
  const traffic = useTraffic(view, live);
  const noHosts = live?.hosts_reporting === 0 && live.hosts_stale === 0;
  const breakdown = (
    <SegmentedControl
      aria-label="Breakdown"
      size="xs"
      data={BREAKDOWNS}
      value={by}
      onChange={(next) => change({ by: next as Breakdown })}
    />
  );
  return (
    <>
      <Situation live={live} />
      {children}
      <Totals live={live} unit={unit} />
      <Panel
        title="Traffic"
        description="Drag to zoom. A gap means that no host reported."
        actions={breakdown}
      >
        <Loaded query={traffic} height={290}>
          {(chart) => (
            <TrafficChart {...chart} series={SERIES[by]} unit={unit} onZoom={(zoom) => change({ zoom })} />
          )}
        </Loaded>
      </Panel>
      {!noHosts && (
        <>
          <Grid>
            <Grid.Col span={{ base: 12, lg: 6 }}>
              <BusiestRules live={live} unit={unit} />
            </Grid.Col>
            <Grid.Col span={{ base: 12, sm: 7, lg: 3.5 }}>
              <BusiestHosts live={live} unit={unit} onPick={(host) => change({ scope: { host } })} />
            </Grid.Col>
            <Grid.Col span={{ base: 12, sm: 5, lg: 2.5 }}>
              <Health live={live} />
            </Grid.Col>
          </Grid>
          <TopTraffic live={live} view={view} change={change} />
        </>
      )}
    </>
  );
}

/** `children` stand below the situation, which nothing may push out of sight. */
export function OverviewPage({ children }: { children?: ReactNode }) {
  const [view, change] = useView();
  return (
    <Page title="Overview" actions={<Controls view={view} change={change} />}>
      <LivePanels view={view} change={change}>
        {children}
      </LivePanels>
    </Page>
  );
}
