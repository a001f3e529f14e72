import { Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { api, unwrap } from "@/shared/api/client";
import { managementNetworksQuery } from "@/shared/api/queries";
import { useCan } from "@/shared/api/session";
import { Loaded } from "@/shared/components/Loaded";
import { Panel } from "@/shared/components/Panel";
import { NetworksForm } from "./NetworksForm";

const OUTBOUND = "/api/v1/settings/outbound";

const saveManagement = async (networks: string[]) =>
  (await unwrap(api.PUT("/api/v1/settings/management-networks", { body: { networks } }))).networks;
const saveOutbound = async (allowed_networks: string[]) =>
  (await unwrap(api.PUT(OUTBOUND, { body: { allowed_networks } }))).allowed_networks;

function ManagementNetworks({ editable }: { editable: boolean }) {
  const query = useQuery(managementNetworksQuery);
  return (
    <Panel
      title="Management networks"
      description="Packets from these pass ahead of every policy, so that no rule can lock you out. Name your VPN, bastions and monitoring."
    >
      <Loaded query={query}>
        {({ networks = [] }) =>
          editable ? (
            <NetworksForm
              field="networks"
              label="Management networks"
              description="Sources can be forged, and a flood that claims these addresses passes too. Keep them narrow."
              saved={networks}
              save={saveManagement}
            />
          ) : (
            <Text>{networks.join(", ") || "None yet. An admin can name them."}</Text>
          )
        }
      </Loaded>
    </Panel>
  );
}

function OutboundNetworks() {
  const query = useQuery({ queryKey: ["outbound"], queryFn: () => unwrap(api.GET(OUTBOUND)), gcTime: 0 });
  return (
    <Panel
      title="Outbound networks"
      description="Feeds and notifications may reach loopback, link-local and private addresses only if they are named here."
    >
      <Loaded query={query}>
        {({ allowed_networks = [] }) => (
          <NetworksForm
            field="allowed_networks"
            label="Outbound networks"
            description="Public addresses need no entry."
            saved={allowed_networks}
            save={saveOutbound}
          />
        )}
      </Loaded>
    </Panel>
  );
}

export function Networks() {
  const admin = useCan("admin");
  return (
    <>
      <ManagementNetworks editable={admin} />
      {admin && <OutboundNetworks />}
    </>
  );
}
