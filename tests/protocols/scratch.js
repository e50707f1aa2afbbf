// A folder of a test's own, with the programs built in it.

import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";

export const TTD = process.env.TTD;
const COMPILERS = { ".c": "gcc", ".cc": "g++", ".rs": "rustc" };

/** Builds a file of programs/ as `program`. `line` finds a line by its marker comment. */
export function built(test, name) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "ttd-test-")));
  test.after(() => rmSync(folder, { recursive: true }));
  const [source, program] = [join(folder, name), join(folder, "program")];
  copyFileSync(new URL(`programs/${name}`, import.meta.url), source);
  execFileSync(COMPILERS[extname(name)], ["-g", "-o", program, name], { cwd: folder, stdio: "pipe" });
  const lines = readFileSync(source, "utf8").split("\n");
  return { folder, source, program, line: (marker) => lines.findIndex((it) => it.endsWith(`@${marker}`)) + 1 };
}

/** What a command of ttd prints, whatever its status. */
export function ttd(folder, ...words) {
  try {
    return execFileSync(TTD, words, { cwd: folder, encoding: "utf8", stdio: "pipe" });
  } catch (error) {
    return error.stdout;
  }
}
