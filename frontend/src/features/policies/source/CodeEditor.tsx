import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { yaml } from "@codemirror/lang-yaml";
import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { EditorState, Transaction } from "@codemirror/state";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { getNonce } from "get-nonce";
import { useEffect, useEffectEvent, useRef } from "react";

const look = EditorView.theme({
  "&": { fontSize: "13px", height: "max(20rem, 100dvh - 22rem)" },
  "&.cm-focused": { outline: "1px solid var(--mantine-color-brand-text)" },
  ".cm-scroller": { fontFamily: "var(--mantine-font-family-monospace)", lineHeight: "1.6" },
  ".cm-content": { caretColor: "var(--mantine-color-text)" },
  ".cm-gutters": {
    background: "var(--page)",
    color: "var(--mantine-color-dimmed)",
    borderColor: "var(--line)",
  },
  ".cm-tooltip": { background: "var(--mantine-color-body)" },
});
const colors = HighlightStyle.define([
  { tag: tags.propertyName, color: "var(--mantine-color-brand-text)" },
  { tag: [tags.comment, tags.punctuation], color: "var(--mantine-color-dimmed)" },
]);

// Left to type over a selection, Chromium copies its colour into an inline style, which the page's policy refuses.
const replaceWithoutStyles = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    if (inputType !== "insertText" || !data || view.state.readOnly || view.state.selection.main.empty)
      return false;
    view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
    return true;
  },
});

interface Props {
  label: string;
  text: string;
  /** Left out, the text can only be read. */
  onChange?: (text: string) => void;
  problems: { line?: number | null; message: string }[];
}

export function CodeEditor({ label, text, onChange, problems }: Props) {
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const changed = useEffectEvent((next: string) => onChange?.(next));
  const readOnly = !onChange;

  useEffect(() => {
    const editor = new EditorView({
      parent: parent.current ?? undefined,
      extensions: [
        lineNumbers(),
        history(),
        keymap.of([...defaultKeymap, ...historyKeymap]),
        yaml(),
        syntaxHighlighting(colors),
        look,
        EditorView.lineWrapping,
        replaceWithoutStyles,
        EditorView.cspNonce.of(getNonce() ?? ""),
        EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
        EditorState.readOnly.of(readOnly),
        EditorView.updateListener.of(({ docChanged, transactions, state }) => {
          const typed = !transactions.some((step) => step.annotation(Transaction.remote));
          if (docChanged && typed) changed(state.doc.toString());
        }),
      ],
    });
    view.current = editor;
    return () => editor.destroy();
  }, [label, readOnly]);

  useEffect(() => {
    const editor = view.current;
    if (!editor || editor.state.doc.toString() === text) return;
    editor.dispatch({
      changes: { from: 0, to: editor.state.doc.length, insert: text },
      annotations: [Transaction.remote.of(true), Transaction.addToHistory.of(false)],
    });
  }, [text]);

  useEffect(() => {
    const editor = view.current;
    if (!editor) return;
    const { doc } = editor.state;
    const marks = problems.flatMap(({ line, message }) => {
      if (!line) return [];
      const { from, to } = doc.line(Math.min(line, doc.lines));
      return { from, to, message, severity: "error" as const };
    });
    editor.dispatch(setDiagnostics(editor.state, marks));
  }, [problems]);

  return <div ref={parent} />;
}
