"""The whole shop with its rules written out, so that a change in the learner cannot fail a test of task synthesis."""

import dataclasses

import pytest
import shop
import ticket_desk

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.farm.packing import PackedEnvironment, PackedTool, write_farm
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.store.state import TableSpec
from toolfarm.replay.trace import text_result
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.synthesis import synthesize

LAYOUTS = [{"format": "json", "error": False}, {"format": "text", "error": True}]
RULES = {
    "shop": """
def find_customer(args):
    for customer in db.customers:
        if customer.email == args.email:
            return answer(customer)
    return refuse("Error: customer not found", layout=1)

def get_customer(args):
    if not exists(db.customers[args.customer_id]):
        return refuse("Error: customer not found", layout=1)
    return answer(db.customers[args.customer_id])

def move_customer(args):
    if not exists(db.customers[args.customer_id]):
        return refuse("Error: customer not found", layout=1)
    customer = {**db.customers[args.customer_id], "city": args.city}
    put(db.customers, customer)
    return answer(customer)

def list_orders(args):
    return answer([order for order in db.orders if order.customer_id == args.customer_id])

def get_order(args):
    if not exists(db.orders[args.order_id]):
        return refuse("Error: order not found", layout=1)
    return answer(db.orders[args.order_id])

def create_order(args):
    if not exists(db.customers[args.customer_id]):
        return refuse("Error: customer not found", layout=1)
    order = {"id": fresh("O[6-9][0-9]{5}"), **args, "status": "pending"}
    put(db.orders, order)
    return answer(order)

def cancel_order(args):
    if not exists(db.orders[args.order_id]):
        return refuse("Error: order not found", layout=1)
    if db.orders[args.order_id].status != "pending":
        return refuse("Error: only a pending order can be cancelled", layout=1)
    order = {**db.orders[args.order_id], "status": "cancelled"}
    put(db.orders, order)
    return answer(order)
""",
    "desk": """
def create_ticket(args):
    ticket = {"id": fresh("T[0-9]{6}"), **args}
    put(db.tickets, ticket)
    return answer(ticket)

def get_ticket(args):
    if not exists(db.tickets[args.ticket_id]):
        return refuse("Error: ticket not found", layout=1)
    return answer(db.tickets[args.ticket_id])

def delete_ticket(args):
    if not exists(db.tickets[args.ticket_id]):
        return refuse("Error: ticket not found", layout=1)
    delete(db.tickets, {"id": args.ticket_id})
    return answer({"deleted": args.ticket_id})
""",
    "catalog": """
def list_products(args):
    return answer([product for product in db.products])

def get_product(args):
    if not exists(db.products[args.sku]):
        return refuse("Error: product not found", layout=1)
    return answer(db.products[args.sku])
""",
}
TABLES = {"shop": ["customers", "orders"], "desk": ["tickets"], "catalog": ["products"]}
EDGES = [("get_order", "create_ticket"), ("get_product", "create_order"), ("list_orders", "cancel_order")]
OUTAGE = text_result("Error: the desk is busy", is_error=True)


def environment(name, rules):
    rows = {table: getattr(shop.Shop(), table) for table in TABLES[name]}
    operations = {
        rule.operation: Operation(rule.operation, name, rule.operation, layouts=LAYOUTS, rule=rule.statements)
        for rule in parse_rules(rules, name, rows)
    }
    model = Model({table: TableSpec(table, ("sku" if table == "products" else "id",)) for table in rows}, operations)
    tools = [PackedTool(name, definition, faults=[OUTAGE] * (name == "desk")) for definition in shop.TOOLS[name]]
    kind = "query" if name == "catalog" else "operation"
    return PackedEnvironment(name, kind, tools, model, rows, {name: shop.INSTRUCTIONS.get(name, "")})


def write_shop(out, names=tuple(RULES), *, said=(), edit=str):
    traces = [dataclasses.replace(trace, user_messages=list(said)) for trace in shop.record()]
    graph = {"nodes": [], "edges": [{"source": source, "target": target, "count": 9} for source, target in EDGES]}
    environments = [environment(name, edit(RULES[name])) for name in names]
    write_farm(out, environments, graph=graph, report={}, traces=traces, redaction={})
    return Farm.open(out)


@pytest.fixture
def make_farm(tmp_path):
    return lambda *names, **options: write_shop(tmp_path / "farm", *names, **options)


@pytest.fixture(scope="session")
def farm(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("tasks") / "farm")


@pytest.fixture(scope="session")
def suite(farm):
    return synthesize(farm, 40, seed=1).tasks


@pytest.fixture(scope="session")
def desk_world(tmp_path_factory):
    return World(ticket_desk.write_desk(tmp_path_factory.mktemp("desk")))


@pytest.fixture
def packed_shop():
    return [environment(name, rules) for name, rules in RULES.items()]
