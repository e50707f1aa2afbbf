// Runs `ttd test`, and marks its failures, suspects and findings in the source.

import { existsSync, mkdirSync } from "node:fs";
import * as path from "node:path";
import * as vscode from "vscode";

import { runTtd, type Ended } from "./program";
import { marksOf, type Mark, type Place, type TestReport } from "./report";

/** Each with the file by which its kind of project is known. */
const USUAL_COMMANDS: [string, string[]][] = [
  ["Cargo.toml", ["cargo", "test"]],
  ["go.mod", ["go", "test", "./..."]],
  ["build/CTestTestfile.cmake", ["ctest", "--test-dir", "build"]],
];

const SEVERITIES = {
  error: vscode.DiagnosticSeverity.Error,
  warning: vscode.DiagnosticSeverity.Warning,
  information: vscode.DiagnosticSeverity.Information,
};

async function chooseFolder(): Promise<vscode.WorkspaceFolder | undefined> {
  const [first, second] = vscode.workspace.workspaceFolders ?? [];
  if (!first) {
    throw new Error("Open your project's folder first.");
  }
  return second ? vscode.window.showWorkspaceFolderPick() : first;
}

function testCommand({ uri }: vscode.WorkspaceFolder): string[] {
  const set = vscode.workspace.getConfiguration("ttd", uri).get<string[]>("testCommand", []);
  const words = set.length > 0 ? set : USUAL_COMMANDS.find(([file]): boolean => existsSync(path.join(uri.fsPath, file)))?.[1];
  if (!words) {
    throw new Error('Set ttd.testCommand to the command that runs your tests, as in ["make", "check"].');
  }
  return words;
}

function locate({ file, line }: Place, folder: vscode.WorkspaceFolder): vscode.Location | undefined {
  if (file === null || line === null) {
    return undefined;
  }
  const wholeLine = new vscode.Range(Math.max(line - 1, 0), 0, Math.max(line - 1, 0), 1000);
  return new vscode.Location(vscode.Uri.file(path.resolve(folder.uri.fsPath, file)), wholeLine);
}

export class TestMarks implements vscode.CodeActionProvider, vscode.Disposable {
  private readonly diagnostics = vscode.languages.createDiagnosticCollection("ttd");
  private readonly log = vscode.window.createOutputChannel("ttd");
  /** By the message of a mark, what opens its run. */
  private readonly debugCommands = new Map<string, vscode.Command>();
  private isRunning = false;

  /** The trace is kept in `storage`, out of the project, since it holds the environment. */
  constructor(private readonly storage: string) {}

  async runTests(): Promise<void> {
    const folder = await chooseFolder();
    if (!folder || this.isRunning) {
      return;
    }
    const words = ["test", "--json", "-o", this.storage, "--", ...testCommand(folder)];
    this.isRunning = true;
    try {
      await vscode.workspace.saveAll();
      mkdirSync(this.storage, { recursive: true });
      this.clear();
      this.log.clear();
      this.log.show(true);
      const { status, output, complaint } = await vscode.window.withProgress(
        { location: vscode.ProgressLocation.Notification, title: "ttd is running the tests", cancellable: true },
        (_, cancellation): Promise<Ended> => runTtd(words, { cwd: folder.uri.fsPath, log: this.log, cancellation }),
      );
      if (status === 0 || status === 1) {
        await this.show(JSON.parse(output) as TestReport, folder);
      } else if (status !== null) {
        throw new Error(complaint);
      }
    } finally {
      this.isRunning = false;
    }
  }

  private async show({ tests, failures }: TestReport, folder: vscode.WorkspaceFolder): Promise<void> {
    const marks = failures.flatMap(marksOf);
    this.diagnostics.set(marks.flatMap((mark): [vscode.Uri, vscode.Diagnostic[]][] => this.diagnose(mark, folder)));
    const suspect = marks.find((mark): boolean => mark.weight === "warning");
    const [first, count] = [suspect ?? marks[0], String(tests.length)];
    const outcome = failures.length === 0 ? `None of ${count} tests failed.` : `${String(failures.length)} of ${count} tests failed.`;
    void vscode.window.showInformationMessage(suspect ? `${outcome} The cursor is on the first suspect.` : outcome);
    const location = first && locate(first.place, folder);
    if (location && existsSync(location.uri.fsPath)) {
      await vscode.commands.executeCommand("workbench.actions.view.problems");
      await vscode.window.showTextDocument(location.uri, { selection: location.range.with({ end: location.range.start }) });
    }
  }

  private diagnose({ place, weight, message, related, trace, at }: Mark, folder: vscode.WorkspaceFolder): [vscode.Uri, vscode.Diagnostic[]][] {
    const location = locate(place, folder);
    if (!location) {
      this.log.appendLine(message);
      return [];
    }
    const diagnostic = new vscode.Diagnostic(location.range, message, SEVERITIES[weight]);
    diagnostic.source = "ttd";
    diagnostic.relatedInformation = related.flatMap((it): vscode.DiagnosticRelatedInformation[] => {
      const there = locate(it.place, folder);
      return there ? [new vscode.DiagnosticRelatedInformation(there, it.message)] : [];
    });
    if (trace !== null) {
      this.debugCommands.set(message, { title: "Debug the recording of this test", command: "ttd.debugTrace", arguments: [trace, folder, at] });
    }
    return [[location.uri, [diagnostic]]];
  }

  provideCodeActions(_: vscode.TextDocument, __: vscode.Range, { diagnostics }: vscode.CodeActionContext): vscode.CodeAction[] {
    return diagnostics.flatMap((diagnostic): vscode.CodeAction[] => {
      const command = this.debugCommands.get(diagnostic.message);
      if (!command) {
        return [];
      }
      const action = new vscode.CodeAction(command.title, vscode.CodeActionKind.QuickFix);
      return [Object.assign(action, { command, diagnostics: [diagnostic] })];
    });
  }

  clear(): void {
    this.diagnostics.clear();
    this.debugCommands.clear();
  }

  dispose(): void {
    this.diagnostics.dispose();
    this.log.dispose();
  }
}
