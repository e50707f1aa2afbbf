import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Editor } from "./editor.js";
import { built, ttd } from "./scratch.js";

const args = ["4", "5", "6"];
const values = (parts) => Object.values(parts).map((it) => it.value);

for (const name of ["orders.cc", "orders.rs"]) {
  test(`${name} is recorded, stops at its failure, and goes back to a data breakpoint`, async (t) => {
    const { folder, source, program, line } = built(t, name);
    const editor = await Editor.launch(t, folder, { program, args });
    assert.deepEqual([editor.stop.reason, editor.frames[0].line, editor.frames[0].source.path], ["exception", line("fails"), source]);
    assert.match((await editor.ask("exceptionInfo", { threadId: 1 })).description, /assertion/);
    assert.equal(await editor.output("stdout", "sold 6"), "sold 4\nsold 5\nsold 6\n");

    const { stock } = await editor.locals();
    const { orders, prices, left } = await editor.parts(stock);
    assert.equal(left.value, "-5");
    assert.deepEqual(values(await editor.parts(orders)), args);
    assert.match(prices.value, /"pen".* 3/);

    const { dataId } = await editor.ask("dataBreakpointInfo", { variablesReference: stock.variablesReference, name: "left" });
    await editor.ask("setDataBreakpoints", { breakpoints: [{ dataId }] });
    for (const [count, before] of [["6", "1"], ["5", "6"]]) {
      assert.deepEqual(await editor.move("reverseContinue"), ["data breakpoint", line("writes")]);
      assert.deepEqual([await editor.value("count"), await editor.value("stock.left", "hover")], [count, before]);
    }
    assert.deepEqual(values(await editor.parts(await editor.evaluate("stock.orders"))), ["4", "5"]);
    await editor.ask("setDataBreakpoints", { breakpoints: [] });
    assert.deepEqual(await editor.move("continue"), ["exception", line("fails")]);
  });
}

test("steps and breakpoints of each kind work in both directions", async (t) => {
  const { folder, source, program, line } = built(t, "orders.cc");
  const editor = await Editor.launch(t, folder, { program, args: ["1", "0", "2", "3"] });
  assert.deepEqual([editor.stop.reason, editor.frames[0].name], ["entry", "main"]);

  const placed = await editor.breakAt(source, { line: line("pushes"), condition: "count == 2" }, { line: line("writes"), logMessage: "{count} of {stock.left}" }, { line: 900 });
  assert.deepEqual(placed.map((it) => it.verified), [true, true, false]);
  assert.deepEqual(await editor.move("continue"), ["breakpoint", line("pushes")]);
  assert.deepEqual(editor.stop.hitBreakpointIds, [placed[0].id]);
  assert.equal(await editor.output("stdout", "sold"), "sold 1\n");
  assert.deepEqual(await editor.move("next"), ["step", line("writes")]);
  assert.match(await editor.output("console", "2 of"), /1 of 10\n2 of 9\n$/);
  assert.deepEqual(await editor.move("stepBack"), ["breakpoint", line("pushes")]);
  await editor.breakAt(source);
  assert.deepEqual(await editor.move("restartFrame", { frameId: editor.frames[0].id }), ["step", line("calls")]);
  await editor.move("stepIn");
  assert.deepEqual([editor.frames.map((it) => it.name), await editor.value("count")], [["sell", "main"], "2"]);
  await editor.move("stepOut");
  assert.deepEqual([editor.frames[0].name, await editor.value("stock.left")], ["main", "7"]);

  await editor.ask("setExceptionBreakpoints", { filters: ["throw"] });
  assert.deepEqual(await editor.move("reverseContinue"), ["exception", line("throws")]);
  await editor.ask("setFunctionBreakpoints", { breakpoints: [{ name: "sell" }] });
  for (const [command, count] of [["continue", "2"], ["continue", "3"], ["reverseContinue", "2"]]) {
    assert.deepEqual([(await editor.move(command))[0], await editor.value("count")], ["function breakpoint", count]);
  }
  await editor.ask("setFunctionBreakpoints", { breakpoints: [] });
  await editor.breakAt(source, { line: line("prints"), condition: "*(int *)0" });
  await editor.move("continue");
  assert.match(editor.stop.description, /The recording ends here.*A condition had no value 2 times/);
});

test("the console explains a value, goes to a moment, and compares with a passing run", async (t) => {
  const { folder, line } = built(t, "orders.cc");
  ttd(folder, "record", "-o", "failing.ttd", "--", "./program", ...args);
  ttd(folder, "record", "-o", "passing.ttd", "--", "./program", "4", "5", "1");
  const editor = await Editor.launch(t, folder, { trace: "failing.ttd", passing: "passing.ttd", at: "sell#2" });
  assert.equal(await editor.value("count"), "5");
  const [base, hiding] = Object.values(await editor.parts(await editor.evaluate("item")));
  assert.deepEqual([await editor.value((await editor.parts(base)).id.evaluateName), await editor.value(hiding.evaluateName)], ["1", "2"]);
  assert.equal(await editor.value("when", "repl"), JSON.parse(ttd(folder, "show", "--json", "failing.ttd", "sell#2")).position);
  assert.deepEqual(await editor.type("goto failure"), ["exception", line("fails")]);
  assert.match(await editor.value("why stock.left", "repl"), new RegExp(`is -5.*\n.*orders.cc:${line("writes")} in sell`));
  const links = [];
  editor.on("output", ({ body }) => links.push(body));
  await editor.evaluate("why stock.left", "links");
  await editor.ask("threads");
  assert.equal(links.find((it) => it.output.includes(" in sell: ")).line, line("writes"));
  assert.deepEqual(await editor.type("last-write stock.left"), ["goto", line("writes")]);
  await assert.rejects(editor.evaluate("goto sell#9", "repl"), /3 times/);
  assert.match(await editor.output("console", "Suspect 1"), new RegExp(`First divergence: orders.cc:${line("fails")}`));
  await editor.type("goto start");
  assert.equal((await editor.move("next"))[0], "step");
  assert.equal(editor.frames[0].source.name, "orders.cc");
});

test("a source that has changed comes from the trace", async (t) => {
  const { folder, source, line } = built(t, "orders.cc");
  ttd(folder, "record", "-o", "run.ttd", "--", "./program", ...args);
  const recorded = readFileSync(source, "utf8");
  writeFileSync(source, `// A new line.\n${recorded}`);
  const editor = await Editor.launch(t, folder, { trace: "run.ttd" });
  const shown = editor.frames[0].source;
  assert.equal((await editor.ask("source", { sourceReference: shown.sourceReference })).content, recorded);
  await editor.ask("setBreakpoints", { source: shown, breakpoints: [{ line: line("writes") }] });
  assert.deepEqual(await editor.move("reverseContinue"), ["breakpoint", line("writes")]);
});

test("threads, processes, long arrays, memory and machine code are shown", async (t) => {
  const { folder, source, program, line } = built(t, "family.c");
  writeFileSync(join(folder, "input"), "there\n");
  const editor = await Editor.launch(t, "/", { program, cwd: folder, env: { GREETING: "hello" }, stdin: "input" });
  await editor.breakAt(source, { line: line("filled") }, { line: line("child") });
  assert.deepEqual(await editor.move("continue"), ["breakpoint", line("filled")]);
  const printed = await editor.output("stderr", "there");
  assert.ok(printed.startsWith("hello ") && !printed.includes("\x1b"), printed);

  const { threads } = await editor.ask("threads");
  assert.deepEqual(threads.map((it) => it.name.split(/[,:]/)[0]), ["thread 1", "thread 2", "process 2"]);
  assert.equal(editor.stop.threadId, threads[1].id);
  assert.equal((await editor.ask("stackTrace", { threadId: threads[0].id })).stackFrames[0].name, "main");

  const squares = await editor.evaluate("squares");
  assert.equal(squares.indexedVariables, 5000);
  assert.deepEqual(values(await editor.parts(squares, { filter: "indexed", start: 4000, count: 2 })), ["16000000", "16008001"]);
  const { data } = await editor.ask("readMemory", { memoryReference: squares.memoryReference, offset: 12, count: 4 });
  assert.equal(Buffer.from(data, "base64").readInt32LE(), 9);

  const memoryReference = editor.frames[0].instructionPointerReference;
  const { instructions } = await editor.ask("disassemble", { memoryReference, instructionOffset: -3, instructionCount: 5 });
  assert.deepEqual([instructions.length, instructions[3].address, instructions[3].line], [5, memoryReference, line("filled")]);
  await editor.move("stepBack", { granularity: "instruction" });
  assert.equal(editor.frames[0].instructionPointerReference, instructions[2].address);

  await editor.type("process 2");
  await editor.type("goto start");
  assert.deepEqual([await editor.move("continue"), await editor.value("own")], [["breakpoint", line("child")], "7"]);
});

test("long work reports its progress, and can be cancelled or paused", async (t) => {
  const { folder, source, program, line } = built(t, "spin.c");
  const editor = await Editor.start(t, folder);
  const launch = assert.rejects(editor.ask("launch", { program }), /cancelled/);
  const [{ body }] = await once(editor, "progressStart");
  await editor.ask("cancel", { progressId: body.progressId });
  await launch;

  await editor.ask("launch", { program, args: ["30000000"] });
  await editor.move("configurationDone");
  await editor.breakAt(source, { line: line("spins"), condition: "turns * 1.5 < 0" });
  const moved = editor.move("continue");
  await once(editor, "progressStart");
  await editor.ask("pause", { threadId: 1 });
  assert.deepEqual([(await moved)[0], editor.stop.description], ["pause", undefined]);
});

test("a malformed request gets an error, and the session goes on", async (t) => {
  const { folder, program } = built(t, "orders.cc");
  const editor = await Editor.start(t, folder);
  for (const [command, given, message] of [
    ["stackTrace", { threadId: 1 }, /nothing has been launched/],
    ["launch", {}, /`trace`, or a `program`/],
    ["launch", { trace: "missing.ttd" }, /missing\.ttd/],
    ["launch", { program: "./missing" }, /missing/],
    ["launch", { program, args: "4" }, /arguments of launch are wrong/],
  ]) {
    await assert.rejects(editor.ask(command, given), message);
  }
  await editor.ask("launch", { program, args });
  await editor.move("configurationDone");
  for (const [command, given, message] of [
    ["juggle", {}, /does not know the request/],
    ["next", { threadId: 99 }, /no thread 99/],
    ["variables", { variablesReference: -1 }, /are wrong/],
    ["scopes", { frameId: 2 ** 50 }, /no frame/],
    ["evaluate", { expression: "stock.(" }, /expected/],
    ["readMemory", { memoryReference: "here", count: 1 }, /not an address/],
    ["setVariable", { variablesReference: 1, name: "count", value: "1" }, /cannot be changed/],
  ]) {
    await assert.rejects(editor.ask(command, given), message);
  }
  for (const bytes of ["Content-Length: 3\r\n\r\n{{{", "Content-Length: many\r\n\r\n", "Content-Length: 2\r\n\r\n[]"]) {
    const answer = new Promise((resolve) => editor.pendingRequests.set(0, resolve));
    editor.outputStream.write(bytes);
    assert.equal((await answer).success, false);
  }
  assert.equal(await editor.value("stock.left"), "-5");
  await Promise.all([once(editor._adapterProcess, "exit"), editor.ask("disconnect")]);
});
