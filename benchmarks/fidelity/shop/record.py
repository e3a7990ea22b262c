"""PyPI's `mcp-retail-sim` 0.1.1, an MCP server for a shop with carts and orders, by vish063 (MIT).

It ran in process behind the MCP SDK's client. World: its own catalogue of about 500 products, of which the episodes
search for a few kinds.
"""

import logging

from harness import McpServer, errand, record

QUERIES = ["headphones", "laptop", "coffee", "yoga", "jacket", "Keyboard", "blender", "backpack", "lamp", "monitor"]


class Shop(McpServer):
    writes = "add_|place_"
    made_up = "ORD-[0-9A-F]{8}"

    def start(self, scratch, stack):
        from mcp_retail_sim import store, tools

        logging.disable(logging.ERROR)
        self.store = store
        self.connect(tools.mcp._mcp_server, stack)

    def reset(self):
        self.store.load_inventory.cache_clear()
        self.store._CARTS.clear()
        self.store._ORDERS.clear()

    def refused(self, value):
        return value == [] or (isinstance(value, dict) and value.get("ok") is False)

    def find(self, e):
        while not (
            products := e("search", query=e.choice(QUERIES) if e.chance(0.95) else e.choice(["kayak", "violin"]))
        ):
            pass
        return [product["sku"] for product in products]

    @errand(1)
    def buy(self, e):
        cart, skus, bought = f"cart-{e.randint(1, 99)}", self.find(e), []
        for _ in range(e.randint(1, 3)):
            sku, unknown = e.choice(skus[:5]), {"product_id": f"SKU-{e.randint(5000, 9999)}"}
            if e.chance(0.3):
                e.slip(0.1, "get_product_details", {"product_id": sku}, unknown)
            stock = e("check_inventory", product_id=sku)["stock_qty"] if e.chance(0.45) else 300
            line = {"cart_id": cart, "product_id": sku, **e.maybe(0.7, qty=e.randint(1, 4))}
            if e.slip(0.15, "add_to_cart", line, unknown, {"qty": stock + e.randint(1, 9)}, {"qty": 0}):
                bought.append(sku)
        if e.chance(0.85) and (
            placed := e.slip(0.1, "place_order", {"cart_id": cart}, {"cart_id": f"cart-{e.randint(100, 199)}"})
        ):
            if e.chance(0.6):
                unknown = {"order_id": f"ORD-{e.word('0123456789ABCDEF', 8)}"}
                e.slip(0.1, "get_order_details", {"order_id": placed["order"]["order_id"]}, unknown)
            if e.chance(0.6):
                e("check_inventory", product_id=e.choice(bought or skus))
            if e.chance(0.08):
                e("place_order", cart_id=cart)


if __name__ == "__main__":
    record(Shop())
