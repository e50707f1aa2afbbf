// "Why this value?" and "Last write", which are commands of the debug console.

import * as vscode from "vscode";

/** What the menu of the Variables view passes. That of an editor passes something else. */
export interface ClickedVariable {
  variable?: { name: string; evaluateName?: string };
}

/** A name, with the members and the indexes that follow it. */
const EXPRESSION = /[\p{L}_][\p{L}\d_]*(?:(?:\.|->|::)[\p{L}\d_]+|\[[^\]]+\])*/u;

function expressionInEditor(): string | undefined {
  const editor = vscode.window.activeTextEditor;
  if (!editor) {
    return undefined;
  }
  const { document, selection } = editor;
  if (!selection.isEmpty) {
    return document.getText(selection);
  }
  // As in a hover, the members after the one that was clicked are left out.
  const [whole, word] = [EXPRESSION, undefined].map((it): vscode.Range | undefined => document.getWordRangeAtPosition(selection.active, it));
  const end = word && document.getText(whole?.with({ start: word.end }))[0] !== "[" ? word.end : undefined;
  return whole && document.getText(whole.with({ end }));
}

export async function askAboutVariable(question: "why" | "last-write", clicked?: ClickedVariable): Promise<void> {
  const frame = vscode.debug.activeStackItem;
  if (frame?.session.type !== "ttd") {
    throw new Error("No recording is open.");
  }
  const name =
    clicked?.variable?.evaluateName ??
    clicked?.variable?.name ??
    expressionInEditor() ??
    (await vscode.window.showInputBox({ prompt: "Which variable or expression?" }));
  if (!name) {
    return;
  }
  const frameId = frame instanceof vscode.DebugStackFrame ? frame.frameId : undefined;
  await frame.session.customRequest("evaluate", { expression: `${question} ${name}`, context: "links", frameId });
  if (question === "why") {
    await vscode.commands.executeCommand("workbench.debug.action.focusRepl");
  }
}
