import type { Rule } from "@/shared/policy/document";
import written from "./templates.json";

interface Template {
  title: string;
  summary: string;
  rules: Rule[];
}

export const TEMPLATES = written as Template[];
