import { Text } from "@mantine/core";
import type { Meaning } from "@/shared/theme/colors";
import type { Action, Rule } from "./document";
import { ACTION_WORDS, describeRule } from "./sentence";

const ACTION_COLORS: Record<Action, Meaning> = {
  pass: "passed",
  drop: "dropped",
  rate_limit: "dropped",
  syn_cookie: "cookie",
  notrack: "received",
};

/** "Drop UDP from port 123", with the action in its colour, or in grey when the rule is `idle`. */
export function RuleSentence({ rule, idle }: { rule: Rule; idle?: boolean }) {
  return (
    <span className="wrap">
      <Text span inherit fw={620} c={idle ? "stale" : ACTION_COLORS[rule.action]}>
        {ACTION_WORDS[rule.action]}
      </Text>{" "}
      {describeRule(rule)}
    </span>
  );
}
