// usage: TTD=PROGRAM node latency.js TRACE FUNCTION
// Prints the milliseconds that answers take over both protocols, as the cells of a table's row.

import { Agent } from "./agent.js";
import { Editor } from "./editor.js";

const SAMPLES = 200;
const [trace, name] = process.argv.slice(2);
const endings = [];
const owner = { after: (end) => endings.push(end) };

async function percentile95(work) {
  const times = [];
  for (let index = 0; index < SAMPLES; index++) {
    const started = performance.now();
    await work(index);
    times.push(performance.now() - started);
  }
  return times.sort((a, b) => a - b)[Math.ceil(SAMPLES * 0.95) - 1].toFixed(1);
}

const editor = await Editor.launch(owner, ".", { trace, at: "end" });
await editor.output("stdout", "\n");
const positions = [];
// A step counts until the editor has the stack and the variables.
const step = (command) => async () => {
  await editor.move(command);
  await editor.locals();
  positions.push(await editor.value("when", "repl"));
};
await editor.type(`goto ${name}#1000`);
const cells = [await percentile95(step("next")), await percentile95(step("stepBack")), await percentile95(step("stepIn"))];

const agent = await Agent.start(owner, ".");
await agent.use("show", { trace, when: positions[0] });
cells.push(await percentile95((index) => agent.use("show", { trace, when: positions[(index * 37) % positions.length] })));
console.log(cells.map((it) => `${it} ms`).join(" | "));
await Promise.all(endings.map((end) => end()));
