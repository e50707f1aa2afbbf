// The protocol's official client, connected to `ttd mcp`.

import assert from "node:assert/strict";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { TTD } from "./scratch.js";

export class Agent extends Client {
  static async start(test, cwd) {
    const agent = new Agent({ name: "tests", version: "1" });
    await agent.connect(new StdioClientTransport({ command: TTD, args: ["mcp"], cwd, env: process.env }));
    test.after(() => agent.close());
    return agent;
  }

  /** The answer's document, with its text. */
  async use(name, given, options) {
    const { isError, content, structuredContent } = await this.callTool({ name, arguments: given }, undefined, options);
    assert.ok(!isError, content[0].text);
    return { ...structuredContent, shown: content[0].text };
  }
}
