import { useCan } from "@/shared/api/session";
import { ConfirmButton } from "@/shared/components/ConfirmButton";
import { rollBack, type Summary } from "../api";
import { RevisionChanges } from "../history/RevisionChanges";

interface Props {
  /** A deleted policy has only its name. */
  summary: Pick<Summary, "name"> & Partial<Summary>;
  to: number;
  verb?: "Roll back" | "Restore";
}

/** Returns to a revision, after showing what that changes. */
export function RollBack({ summary: { name, etag, revision }, to, verb = "Roll back" }: Props) {
  if (!useCan("operator")) return null;
  return (
    <ConfirmButton
      size="xs"
      flex="none"
      color="brand"
      title={`${verb} to revision ${to}`}
      consequence={
        <>
          <p>These changes are saved as a new revision, and sent to the hosts at once.</p>
          <RevisionChanges name={name} from={revision} to={to} />
        </>
      }
      action={() => rollBack(name, etag, to)}
    >
      {verb}
    </ConfirmButton>
  );
}
