"""The official MCP clients and the official conformance suite, against a real hub."""

import base64
import http.client
import http.server
import json
import subprocess
import threading

import anyio
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.mcp import MODERN, McpClient
from tests.support.node import NODE_FOLDER, node_program

HANDSHAKE = "2025-11-25"
ASKS = 'printf "name? "; read name; echo "hello $name"; exit 3'


@pytest.fixture(scope="module")
def endpoint(shared):
    return McpClient(shared)


async def drive(client):
    """Spawn, steer, read to the end, and kill. Gives the output and the exit code."""

    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    uuid = (await call("sessions_spawn", kind="term", cwd="/", execCmd=ASKS))["uuid"]
    output, page, answered = b"", {"exited": False, "nextCursor": 0}, False
    while not page["exited"]:
        page = await call(
            "sessions_read_output", uuid=uuid, cursor=page["nextCursor"], mode="raw", waitMs=5000
        )
        for frame in page["frames"]:
            output += base64.urlsafe_b64decode(frame["dataBase64"] + "==")
        if b"name? " in output and not answered:
            answered = await call("sessions_send_input", uuid=uuid, text="owl", submit=True)
    assert await call("sessions_kill", uuid=uuid) == {"killed": True}
    return output, page["exitCode"]


@pytest.mark.parametrize(("mode", "version"), [("legacy", HANDSHAKE), ("auto", MODERN)])
def test_the_python_sdk_runs_the_drive_loop(endpoint, mode, version):
    async def main():
        async with (
            httpx2.AsyncClient(headers=endpoint.headers, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(endpoint.url, http_client=http), mode=mode) as client,
        ):
            assert client.protocol_version == version
            assert "sessions_spawn" in [tool.name for tool in (await client.list_tools()).tools]
            refused = await client.call_tool("hub_stop", {})
            assert (refused.is_error, refused.content[0].text) == (
                True,
                'BadRequest("confirm_required")',
            )
            return await drive(client)

    output, exit_code = anyio.run(main)
    assert b"hello owl\r\n" in output
    assert exit_code == 3


@pytest.mark.parametrize(("sdk", "version"), [("1", HANDSHAKE), ("2", MODERN)])
def test_the_typescript_sdk_runs_the_drive_loop(endpoint, sdk, version):
    done = subprocess.run(
        [node_program("node"), NODE_FOLDER / "drive.mjs", sdk, endpoint.url, ASKS],
        env={"STRIX_MCP_TOKEN": endpoint.token},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert "hello owl\r\n" in result["output"]
    assert (result["exitCode"], result["version"]) == (3, version)


@pytest.fixture(scope="module")
def with_token(endpoint):
    """The URL of a proxy that adds the token, which the conformance suite cannot send."""

    class Proxy(http.server.BaseHTTPRequestHandler):
        def forward(self):
            hub = http.client.HTTPConnection("127.0.0.1", endpoint.port)
            hub.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
            for name, value in [*self.headers.items(), *endpoint.headers.items()]:
                hub.putheader(name, value)
            hub.endheaders(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            response = hub.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.read())
            hub.close()

        do_GET = do_POST = do_DELETE = forward  # noqa: N815

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


# These checks call the suite's own fixture tools, or want prompts and resources.
NOT_FOR_A_TOOL_SERVER = {
    "server-stateless": {
        "sep-2575-http-server-no-independent-requests-on-stream",
        "sep-2575-missing-capability-http-400",
        "sep-2575-server-no-log-without-loglevel",
        "sep-2575-server-rejects-undeclared-capability",
    },
    "caching": {
        "sep-2549-prompts-list-caching-hints",
        "sep-2549-resources-list-caching-hints",
        "sep-2549-resources-templates-list-caching-hints",
    },
}


@pytest.mark.parametrize(
    ("version", "scenario"),
    [
        (HANDSHAKE, "server-initialize"),
        (HANDSHAKE, "ping"),
        (HANDSHAKE, "tools-list"),
        (HANDSHAKE, "dns-rebinding-protection"),
        (MODERN, "tools-list"),
        (MODERN, "http-header-validation"),
        (MODERN, "dns-rebinding-protection"),
        (MODERN, "server-stateless"),
        (MODERN, "caching"),
    ],
)
def test_the_conformance_scenario_passes(with_token, tmp_path, version, scenario):
    suite = [node_program("node"), node_program("conformance"), "server", "--url", with_token]
    options = ["--scenario", scenario, "--spec-version", version, "--output-dir", tmp_path]
    done = subprocess.run([*suite, *options], env={}, cwd=tmp_path, capture_output=True, text=True)
    reports = list(tmp_path.rglob("checks.json"))
    assert reports, done.stdout + done.stderr
    checks = json.loads(reports[0].read_text())
    failed = {check["id"] for check in checks if check["status"] in ("FAILURE", "WARNING")}
    assert failed == NOT_FOR_A_TOOL_SERVER.get(scenario, set()), done.stdout
    assert any(check["status"] == "SUCCESS" for check in checks)
