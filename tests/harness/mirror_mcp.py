"""An MCP server, run as a script, whose one tool, `show`, answers with the call that it got."""

import json
import sys

if __name__ == "__main__":
    for line in sys.stdin:
        frame = json.loads(line)
        server = {"name": "mirror", "version": "0"}
        results = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": server,
            },
            "tools/list": {"tools": [{"name": "show", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": json.dumps(frame.get("params"))}]},
        }
        if "id" in frame:
            refusal = {"error": {"code": -32601, "message": "Method not found"}}
            outcome = {"result": results[frame["method"]]} if frame["method"] in results else refusal
            print(json.dumps({"jsonrpc": "2.0", "id": frame["id"], **outcome}), flush=True)
