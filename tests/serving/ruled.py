"""A part of the shop with rules written out, so that a change in the learner cannot fail a test of the server."""

import shop

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.farm.packing import PackedEnvironment, PackedTool, write_farm
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.store.state import TableSpec

LAYOUTS = [{"format": "json", "error": False}, {"format": "text", "error": True}]
SHOP = """
def get_order(args):
    if not exists(db.orders[args.order_id]):
        return refuse("Error: order not found", layout=1)
    return answer(db.orders[args.order_id])

def list_orders(args):
    return answer([order for order in db.orders if order.customer_id == args.customer_id])

def cancel_order(args):
    if db.orders[args.order_id].status != "pending":
        return refuse("Error: only a pending order can be cancelled", layout=1)
    order = {**db.orders[args.order_id], "status": "cancelled"}
    put(db.orders, order)
    return answer(order)

def create_order(args):
    order = {"id": fresh("N[0-9a-f]{12}"), **args, "status": "pending"}
    put(db.orders, order)
    return answer(order)

def move_customer(args):
    customer = {**db.customers[args.customer_id], "city": args.city}
    put(db.customers, customer)
    return answer(customer)
"""
TEXT = """
def shout(args):
    return answer(upper(args.text))

def list_products(args):
    return miss("the catalogue was never recorded")
"""


def environment(name, kind, rules, rows, prefix=""):
    definitions = {tool["name"]: tool for tools in shop.TOOLS.values() for tool in tools}
    operations = {
        rule.operation: Operation(rule.operation, name, prefix + rule.operation, layouts=LAYOUTS, rule=rule.statements)
        for rule in parse_rules(rules, name, rows)
    }
    model = Model({table: TableSpec(table, ("id",)) for table in rows}, operations)
    tools = [PackedTool(name, definitions[tool] | {"name": prefix + tool}) for tool in operations]
    return PackedEnvironment(name, kind, tools, model, rows, {name: shop.INSTRUCTIONS.get(name, "")})


def write_ruled_shop(out, prefix=""):
    real = shop.Shop()
    environments = [
        environment("shop", "operation", SHOP, {"orders": real.orders, "customers": real.customers}, prefix),
        environment("text", "stateless", TEXT, {}),
    ]
    write_farm(out, environments, graph={"nodes": [], "edges": []}, report={}, traces=[], redaction={})
    return Farm.open(out)
