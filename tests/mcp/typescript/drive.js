// Calls every tool through the TypeScript SDK, which throws on content that is off its schema.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, root, env] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
await client.connect(
  new StdioClientTransport({ command, args: ["mcp", "--root", root], env: JSON.parse(env) }),
);

const seen = { progress: [], refused: {} };
const onprogress = ({ message }) => seen.progress.push(message);
const call = async (name, args = {}) =>
  (await client.callTool({ name, arguments: args }, undefined, { onprogress })).structuredContent;

for (const { name } of (await client.listTools()).tools) {
  seen.refused[name] = (await call(name, { unheard_of: 1 })).error.field;
}
seen.described = await call("describe_workspace");
seen.failed = await call("compile", { command: "make missing" });
seen.miss = await call("compile");
seen.hit = await call("compile");
seen.latest = await call("get_build");
seen.cancelled = await call("cancel_build", { build_id: seen.hit.build_id });
seen.log = await call("read_log");
seen.report = await call("size_report");
seen.stats = await call("cache_stats");
seen.smoke = await call("smoke_test", { command: "app" });
seen.matrix = await call("build_matrix", { toolchains: ["gcc"] });
seen.source = (await client.readResource({ uri: "workspace://file/value.h" })).contents[0].text;
seen.instructions = client.getInstructions();
await client.close();
console.log(JSON.stringify(seen));
