"""This script is an MCP server on its standard streams. Its one tool, `touch`, creates a file in its folder."""

import json
import sys
from pathlib import Path

TOOL = {"name": "touch", "inputSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}


def result(method, params):
    match method:
        case "initialize":
            about = {"name": "files", "version": "1"}
            return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
        case "tools/list":
            return {"tools": [TOOL]}
        case "tools/call":
            Path(sys.argv[1], params["arguments"]["name"]).touch()
            return {"content": [{"type": "text", "text": "created"}]}
    return {}


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            answer = result(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": answer}), flush=True)
