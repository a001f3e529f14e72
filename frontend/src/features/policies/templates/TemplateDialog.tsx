import { Button, List, Modal, SimpleGrid } from "@mantine/core";
import { Panel } from "@/shared/components/Panel";
import { useFocusBack } from "@/shared/components/useFocusBack";
import { plural } from "@/shared/format/numbers";
import type { Rule } from "@/shared/policy/document";
import { RuleSentence } from "@/shared/policy/RuleSentence";
import { TEMPLATES } from "./templates";

export function TemplateDialog({ onAdd, onClose }: { onAdd: (rules: Rule[]) => void; onClose: () => void }) {
  useFocusBack();
  return (
    <Modal opened onClose={onClose} title="Add rules from a template" size="62rem">
      <SimpleGrid cols={{ base: 1, sm: 2 }} spacing="sm">
        {TEMPLATES.map(({ title, summary, rules }) => (
          <Panel
            key={title}
            title={title}
            description={summary}
            actions={
              <Button size="xs" variant="light" onClick={() => onAdd(rules)}>
                Add {plural(rules.length, "rule")}
              </Button>
            }
          >
            <List size="xs" spacing={4} listStyleType="none" p={0}>
              {rules.map((rule) => (
                <List.Item key={rule.name}>
                  <RuleSentence rule={rule} />
                  {rule.mode === "observe" && " (observes only)"}
                </List.Item>
              ))}
            </List>
          </Panel>
        ))}
      </SimpleGrid>
    </Modal>
  );
}
