// Calls every tool through the TypeScript SDK, which throws on content that is off its schema.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const server = JSON.parse(process.argv[2]);
const Remote = server.type === "sse" ? SSEClientTransport : StreamableHTTPClientTransport;
const client = new Client({ name: "test", version: "1" });
await client.connect(
  server.type === "stdio"
    ? new StdioClientTransport(server)
    : new Remote(new URL(server.url), { requestInit: { headers: server.headers } }),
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
seen.plan = await call("evict_cache");
seen.evicted = await call("evict_cache", { plan_id: seen.plan.plan_id });
seen.prompt = (await client.getPrompt({ name: "fix_build" })).messages[0].content.text;
seen.instructions = client.getInstructions();
await client.close();
console.log(JSON.stringify(seen));
