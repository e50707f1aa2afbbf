// The protocol's own test client, with the few sequences of requests that every editor makes.

import { once } from "node:events";

import { DebugClient } from "@vscode/debugadapter-testsupport";

import { TTD } from "./scratch.js";

export class Editor extends DebugClient {
  printed = [];

  static async start(test, cwd) {
    const editor = new Editor(TTD, "dap", "ttd", { cwd });
    editor.on("output", ({ body }) => editor.printed.push(body));
    await editor.start();
    test.after(() => editor._adapterProcess.kill());
    await editor.ask("initialize", { adapterID: "ttd", supportsProgressReporting: true });
    return editor;
  }

  static async launch(test, cwd, configuration) {
    const editor = await Editor.start(test, cwd);
    await editor.ask("launch", configuration);
    await editor.move("configurationDone");
    return editor;
  }

  async ask(command, given) {
    return (await this.send(command, given)).body;
  }

  /** Returns the reason of the stop that follows, and the line. */
  async move(command, given) {
    const [[{ body }]] = await Promise.all([once(this, "stopped"), this.ask(command, { threadId: this.stop?.threadId, ...given })]);
    this.stop = body;
    this.frames = (await this.ask("stackTrace", { threadId: body.threadId })).stackFrames;
    return [body.reason, this.frames[0].line];
  }

  type(expression) {
    return this.move("evaluate", { expression, context: "repl", frameId: this.frames[0].id });
  }

  evaluate(expression, context = "watch") {
    return this.ask("evaluate", { expression, context, frameId: this.frames[0].id });
  }

  async value(expression, context) {
    return (await this.evaluate(expression, context)).result;
  }

  async parts({ variablesReference }, page) {
    const { variables } = await this.ask("variables", { variablesReference, ...page });
    return Object.fromEntries(variables.map((it) => [it.name, it]));
  }

  async locals() {
    return this.parts((await this.ask("scopes", { frameId: this.frames[0].id })).scopes[0]);
  }

  async breakAt(path, ...breakpoints) {
    return (await this.ask("setBreakpoints", { source: { path }, breakpoints })).breakpoints;
  }

  /** Takes what has been printed in a category, once it has `wanted`. */
  async output(category, wanted) {
    const text = () => this.printed.flatMap((it) => (it.category === category ? [it.output] : [])).join("");
    while (!text().includes(wanted)) {
      await once(this, "output");
    }
    const taken = text();
    this.printed = this.printed.filter((it) => it.category !== category);
    return taken;
  }
}
