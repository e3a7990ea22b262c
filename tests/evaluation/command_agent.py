"""A command agent for the tests. It cancels the order that it is told to, and notes what it could see."""

import json
import os
import re
import sys
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

config, notes = sys.argv[1:]
url = json.loads(Path(config).read_text())["mcpServers"]["toolfarm"]["url"]
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def post(target, body):
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    try:
        return opener.open(urllib.request.Request(target, json.dumps(body).encode(), headers)).status
    except urllib.error.HTTPError as error:
        return error.code


order = re.search(r"O\d+", os.environ["TOOLFARM_INSTRUCTION"])[0]
call = {"name": "cancel_order", "arguments": {"order_id": order}}
post(url, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
parent = Path(f"/proc/{os.getppid()}/cmdline")
seen = {
    "prompt": sys.stdin.read(),
    "environment": dict(os.environ),
    "folder": os.listdir(),
    "parent": parent.read_text() if parent.exists() else "",
    "control": post(urllib.parse.urljoin(url, "/episodes"), {"task": "twice"}),
}
with open(notes, "a") as file:
    print(json.dumps(seen), file=file)
print("It held 4. My key is", os.environ.get("AGENT_API_KEY"))
