// Runs the ttd program.

import { spawn } from "node:child_process";
import { once } from "node:events";
import * as vscode from "vscode";

export interface Ended {
  /** Null if a signal ended it. */
  status: number | null;
  output: string;
  /** The last line of its standard error. */
  complaint: string;
}

export interface RunOptions {
  cwd?: string;
  log?: vscode.OutputChannel;
  cancellation?: vscode.CancellationToken;
}

export function ttdPath(): string {
  return vscode.workspace.getConfiguration("ttd").get("path", "ttd");
}

export async function runTtd(words: string[], { cwd, log, cancellation }: RunOptions = {}): Promise<Ended> {
  const child = spawn(ttdPath(), words, { cwd, stdio: ["ignore", "pipe", "pipe"] });
  const cancelling = cancellation?.onCancellationRequested((): boolean => child.kill());
  let [output, errors] = ["", ""];
  child.stdout.setEncoding("utf8").on("data", (text: string): void => {
    output += text;
  });
  child.stderr.setEncoding("utf8").on("data", (text: string): void => {
    errors = (errors + text).slice(-4096);
    log?.append(text);
  });
  try {
    await once(child, "close");
  } catch (cause) {
    throw new Error(`${ttdPath()} cannot be started. Install it, or set ttd.path. ${String(cause)}`, { cause });
  } finally {
    cancelling?.dispose();
  }
  return { status: child.exitCode, output, complaint: errors.trimEnd().split("\n").pop() ?? "" };
}
