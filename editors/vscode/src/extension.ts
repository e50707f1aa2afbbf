// Registers what the extension offers. All the debugging is done by `ttd dap`.

import * as vscode from "vscode";

import { ttdPath } from "./program";
import { TestMarks } from "./testMarks";
import { TraceEditor, debugTrace } from "./traceEditor";
import { askAboutVariable, type ClickedVariable } from "./variables";

/** An extension's error reaches the user only if it is shown. */
function command(name: string, run: (...given: never[]) => unknown): vscode.Disposable {
  return vscode.commands.registerCommand(name, async (...given: never[]): Promise<void> => {
    try {
      await run(...given);
    } catch (error) {
      // A notification would make links of what looks like Markdown. A dialog's detail is only text.
      const detail = error instanceof Error ? error.message : String(error);
      void vscode.window.showErrorMessage("ttd could not do that.", { modal: true, detail });
    }
  });
}

export function activate(context: vscode.ExtensionContext): void {
  const marks = new TestMarks((context.storageUri ?? context.globalStorageUri).fsPath);
  context.subscriptions.push(
    marks,
    vscode.debug.registerDebugAdapterDescriptorFactory("ttd", {
      createDebugAdapterDescriptor: (session): vscode.DebugAdapterExecutable =>
        new vscode.DebugAdapterExecutable(ttdPath(), ["dap"], { cwd: session.workspaceFolder?.uri.fsPath }),
    }),
    vscode.window.registerCustomEditorProvider("ttd.trace", new TraceEditor()),
    vscode.languages.registerCodeActionsProvider({ scheme: "file" }, marks),
    command("ttd.test", (): Promise<void> => marks.runTests()),
    command("ttd.clearMarks", marks.clear.bind(marks)),
    command("ttd.debugTrace", debugTrace),
    command("ttd.why", (clicked?: ClickedVariable): Promise<void> => askAboutVariable("why", clicked)),
    command("ttd.lastWrite", (clicked?: ClickedVariable): Promise<void> => askAboutVariable("last-write", clicked)),
  );
}
