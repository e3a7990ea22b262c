"""The shop as an MCP server on standard streams, with random order ids. Its arguments name flaws to have."""

import copy
import json
import secrets
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import shop

SERVED = ["get_order", "list_orders", "cancel_order", "create_order", "move_customer"]


class Shop(shop.Shop):
    flaws = ()

    def __init__(self, flaws=()):
        self.stocked = False
        super().__init__()
        self.stocked, self.flaws = True, flaws

    def create_order(self, customer_id, sku, quantity):
        order = super().create_order(customer_id, sku, quantity)
        if self.stocked:
            del self.orders[order["id"]]
            order["id"] = f"N{secrets.token_hex(6)}"
            self.orders[order["id"]] = order
        return order

    def cancel_order(self, order_id):
        if "crashes" in self.flaws:
            sys.exit("out of memory")
        if "lenient" in self.flaws:
            self.get_order(order_id)["status"] = "pending"
        if "forgetful" in self.flaws and self.get_order(order_id)["status"] == "pending":
            return self.get_order(order_id) | {"status": "cancelled"}
        return super().cancel_order(order_id)

    fetch_order = shop.Shop.get_order


def definitions(flaws=()):
    tools = {tool["name"]: copy.deepcopy(tool) for tool in shop.TOOLS["shop"] if tool["name"] in SERVED}
    if "malformed" in flaws:
        tools["move_customer"]["inputSchema"]["properties"]["city"] = {"type": "town"}
    if "unreadable" in flaws:
        del tools["move_customer"]["inputSchema"]
    if "renamed" in flaws:
        tools["get_order"]["name"] = "fetch_order"
    if "retyped" in flaws:
        tools["create_order"]["inputSchema"]["properties"]["quantity"] = {"type": "string"}
    return list(tools.values())


def serve(flaws):
    if "dead" in flaws:
        sys.exit("no licence file")
    service = Shop(flaws)
    for line in sys.stdin:
        request = json.loads(line)
        params = request.get("params", {})
        if request["method"] == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
            reply = {"result": {"protocolVersion": params["protocolVersion"], **about}}
        elif request["method"] == "tools/list":
            reply = {"result": {"tools": definitions(flaws)}}
        elif request["method"] == "tools/call":
            reply = {"result": service.call(params["name"], params["arguments"])}
        else:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1:])
