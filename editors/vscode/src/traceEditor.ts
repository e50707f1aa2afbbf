// Opening a .ttd file shows what it holds, and starts debugging it.

import * as path from "node:path";
import * as vscode from "vscode";

import { runTtd } from "./program";

/** `trace` is a file, perhaps with the name of one of its runs. */
export async function debugTrace(trace: string, folder?: vscode.WorkspaceFolder, at?: string): Promise<void> {
  // VS Code would take this for one of its variables, which can run a command.
  if (trace.includes("${") || at?.includes("${")) {
    throw new Error("VS Code cannot open a trace or a source with ${ in its name.");
  }
  const configuration = { type: "ttd", request: "launch", name: path.basename(trace), trace, at };
  await vscode.debug.startDebugging(folder, configuration);
}

function page(text: string): string {
  const escaped = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  return `<!DOCTYPE html><meta http-equiv="Content-Security-Policy" content="default-src 'none'"><pre>${escaped}</pre>`;
}

export class TraceEditor implements vscode.CustomReadonlyEditorProvider {
  openCustomDocument(uri: vscode.Uri): vscode.CustomDocument {
    return { uri, dispose: (): void => undefined };
  }

  async resolveCustomEditor({ uri }: vscode.CustomDocument, panel: vscode.WebviewPanel): Promise<void> {
    const { status, output, complaint } = await runTtd(["info", "--", uri.fsPath]);
    panel.webview.html = page(status === 0 ? output : complaint);
    if (status === 0) {
      void vscode.commands.executeCommand("ttd.debugTrace", uri.fsPath, vscode.workspace.getWorkspaceFolder(uri));
    }
  }
}
