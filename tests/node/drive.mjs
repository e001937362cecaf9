// Drives one session with the TypeScript SDK: node drive.mjs 1|2 URL COMMAND
const [major, url, execCmd] = process.argv.slice(2);

const { Client, StreamableHTTPClientTransport } =
  major === "2"
    ? await import("@modelcontextprotocol/client")
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      };

const client = new Client({ name: "drive", version: "1" }, { versionNegotiation: { mode: "auto" } });
const transport = new StreamableHTTPClientTransport(new URL(url), {
  requestInit: { headers: { Authorization: `Bearer ${process.env.STRIX_MCP_TOKEN}` } },
});
await client.connect(transport);
await client.listTools();

async function call(name, args) {
  const result = await client.callTool({ name, arguments: args });
  if (result.isError) throw new Error(result.content[0].text);
  return result.structuredContent;
}

const { uuid } = await call("sessions_spawn", { kind: "term", cwd: "/", execCmd });
let output = "";
let page = { exited: false, nextCursor: 0 };
let answered = false;
while (!page.exited) {
  const cursor = page.nextCursor;
  page = await call("sessions_read_output", { uuid, cursor, mode: "raw", waitMs: 5000 });
  for (const frame of page.frames) output += Buffer.from(frame.dataBase64, "base64url");
  if (output.includes("name? ") && !answered) {
    answered = await call("sessions_send_input", { uuid, text: "owl", submit: true });
  }
}
await call("sessions_kill", { uuid });

const version = client.getNegotiatedProtocolVersion?.() ?? transport.protocolVersion;
console.log(JSON.stringify({ output, exitCode: page.exitCode, version }));
await client.close();
