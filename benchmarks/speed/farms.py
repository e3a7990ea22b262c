"""Farms of a chosen size, with their rules written out."""

from toolfarm.environments.farm.packing import PackedEnvironment, PackedTool, write_farm
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.store.state import TableSpec

RULES = [
    """
def get_order_#(args):
    return answer(db.orders_#[args.id])
""",
    """
def cancel_order_#(args):
    order = {**db.orders_#[args.id], "status": "cancelled"}
    put(db.orders_#, order)
    return answer(order)
""",
    """
def orders_of_#(args):
    return answer([order for order in db.orders_# if order.customer == args.id])
""",
]
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}


def orders(number, records, tools=3):
    """An environment with orders O0, O1 and so on, five to each of the customers C0, C1 and so on."""
    name, table = f"orders-{number}", f"orders_{number}"
    rows = {
        f"O{n}": {"id": f"O{n}", "customer": f"C{n // 5}", "status": "pending", "total": n % 997, "note": "x" * 40}
        for n in range(records)
    }
    rules = parse_rules("".join(RULES[:tools]).replace("#", str(number)), name, [table])
    layouts = [{"format": "json", "error": False}]
    operations = {
        rule.operation: Operation(rule.operation, name, rule.operation, layouts=layouts, rule=rule.statements)
        for rule in rules
    }
    packed = [PackedTool(name, {"name": tool, "inputSchema": SCHEMA}) for tool in operations]
    return PackedEnvironment(
        name, "operation", packed, Model({table: TableSpec(table, ("id",))}, operations), {table: rows}
    )


def write(out, environments):
    write_farm(out, environments, graph={"nodes": [], "edges": []}, report={}, traces=[], redaction={})
    return out
