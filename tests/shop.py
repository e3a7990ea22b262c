"""Four small services written in Python, and seeded recordings of them. The `shop_farm` fixture is built from these.

`shop` and `desk` keep records and pass order ids between them, `catalog` is read-only, and `text` has no state.
"""

import json
import random

from toolfarm.replay.trace import Call, Trace, text_result

NAMES = ["Ada", "Ben", "Cyd", "Dev", "Eli", "Fay", "Gus", "Hal"]
CITIES = ["Leeds", "Porto", "Turin", "Ghent", "Malmo", "Split"]
PRODUCTS = ["kettle", "lamp", "stool", "whisk", "rug", "vase"]
SUBJECTS = ["Arrived late", "Wrong colour", "Box was torn", "Needs an invoice", "Part is missing"]
INSTRUCTIONS = {"shop": "Look an order up before you cancel it."}


def tool(name, description, **properties):
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in properties.items()}}
    return {"name": name, "description": description, "inputSchema": {**schema, "required": list(properties)}}


TOOLS = {
    "shop": [
        tool("find_customer", "Find a customer by email address.", email="string"),
        tool("get_customer", "Get a customer.", customer_id="string"),
        tool("move_customer", "Change a customer's city.", customer_id="string", city="string"),
        tool("list_orders", "List a customer's orders.", customer_id="string"),
        tool("get_order", "Get an order.", order_id="string"),
        tool("create_order", "Place an order.", customer_id="string", sku="string", quantity="integer"),
        tool("cancel_order", "Cancel a pending order.", order_id="string"),
    ],
    "desk": [
        tool("create_ticket", "Open a ticket about an order.", order_id="string", subject="string"),
        tool("get_ticket", "Get a ticket.", ticket_id="string"),
        tool("delete_ticket", "Delete a ticket.", ticket_id="string"),
    ],
    "catalog": [
        tool("list_products", "List the products."),
        tool("get_product", "Get a product.", sku="string"),
    ],
    "text": [tool("shout", "Put a text in capitals.", text="string")],
}
SERVICES = {definition["name"]: service for service, definitions in TOOLS.items() for definition in definitions}


class Refused(Exception):
    pass


class Shop:
    """Customers are C100 to C107, orders O500 to O523 (every third is shipped), tickets T900 to T905."""

    def __init__(self):
        self.customers = {
            f"C{100 + n}": {
                "id": f"C{100 + n}",
                "name": name,
                "email": f"{name.lower()}@shop.test",
                "city": CITIES[n % 6],
            }
            for n, name in enumerate(NAMES)
        }
        self.products = {
            f"SKU-{10 + n}": {"sku": f"SKU-{10 + n}", "title": title, "price": 4.5 + 3 * n}
            for n, title in enumerate(PRODUCTS)
        }
        self.orders, self.tickets, self.next_ticket = {}, {}, 900
        for n in range(24):
            order = self.create_order(f"C{100 + n % 8}", f"SKU-{10 + n * 5 % 6}", 1 + n % 5)
            order["status"] = "shipped" if n % 3 == 2 else "pending"
        for n in range(6):
            self.create_ticket(f"O{500 + 3 * n}", SUBJECTS[n % 5])

    def call(self, name, arguments):
        """The CallToolResult of one call."""
        try:
            return text_result(json.dumps(getattr(self, name)(**arguments)))
        except Refused as refusal:
            return text_result(f"Error: {refusal}", is_error=True)

    @staticmethod
    def _get(table, key, noun):
        if key not in table:
            raise Refused(f"{noun} not found")
        return table[key]

    def find_customer(self, email):
        return self._get({customer["email"]: customer for customer in self.customers.values()}, email, "customer")

    def get_customer(self, customer_id):
        return self._get(self.customers, customer_id, "customer")

    def move_customer(self, customer_id, city):
        self.get_customer(customer_id)["city"] = city
        return self.get_customer(customer_id)

    def list_orders(self, customer_id):
        return [order for order in self.orders.values() if order["customer_id"] == customer_id]

    def get_order(self, order_id):
        return self._get(self.orders, order_id, "order")

    def create_order(self, customer_id, sku, quantity):
        self.get_customer(customer_id)
        key = f"O{500 + len(self.orders)}"
        self.orders[key] = {
            "id": key,
            "customer_id": customer_id,
            "sku": sku,
            "quantity": quantity,
            "status": "pending",
        }
        return self.orders[key]

    def cancel_order(self, order_id):
        order = self.get_order(order_id)
        if order["status"] != "pending":
            raise Refused("only a pending order can be cancelled")
        order["status"] = "cancelled"
        return order

    def create_ticket(self, order_id, subject):
        key, self.next_ticket = f"T{self.next_ticket}", self.next_ticket + 1
        self.tickets[key] = {"id": key, "order_id": order_id, "subject": subject}
        return self.tickets[key]

    def get_ticket(self, ticket_id):
        return self._get(self.tickets, ticket_id, "ticket")

    def delete_ticket(self, ticket_id):
        self.get_ticket(ticket_id)
        del self.tickets[ticket_id]
        return {"deleted": ticket_id}

    def list_products(self):
        return list(self.products.values())

    def get_product(self, sku):
        return self._get(self.products, sku, "product")

    def shout(self, text):
        return text.upper()


def record_episode(name, shop, draw):
    """One errand for one customer. O523 is never cancelled and nobody moves to Oslo, so tests have unseen writes."""
    calls = []

    def call(tool, **arguments):
        result = shop.call(tool, arguments)
        calls.append(Call(tool, arguments, result, SERVICES[tool]))
        return None if result["isError"] else json.loads(result["content"][0]["text"])

    if draw.random() < 0.2:
        call("find_customer", email=f"nobody{draw.randrange(99)}@shop.test")
    customer = call("find_customer", email=f"{draw.choice(NAMES).lower()}@shop.test")["id"]
    order = draw.choice(call("list_orders", customer_id=customer))["id"]
    for errand in draw.sample(["cancel", "order", "move", "complain", "tidy", "stray"], 3):
        if errand == "cancel" and order != "O523":
            call("get_order", order_id=order)
            for _ in range(draw.choice([1, 1, 2])):
                call("cancel_order", order_id=order)
            call("get_order", order_id=order)
        elif errand == "order":
            sku = call("get_product", sku=draw.choice(call("list_products"))["sku"])["sku"]
            order = call("create_order", customer_id=customer, sku=sku, quantity=draw.randint(1, 9))["id"]
            call("get_order", order_id=order)
            call("list_orders", customer_id=customer)
        elif errand == "move":
            call("move_customer", customer_id=customer, city=draw.choice(CITIES))
            call("get_customer", customer_id=customer)
        elif errand == "complain":
            for subject in draw.sample(SUBJECTS, draw.choice([1, 1, 2])):
                call("get_ticket", ticket_id=call("create_ticket", order_id=order, subject=subject)["id"])
        elif errand == "tidy":
            ticket = f"T{draw.randrange(900, 906)}"
            if found := call("get_ticket", ticket_id=ticket):
                call("shout", text=found["subject"])
            call("delete_ticket", ticket_id=ticket)
            call("get_ticket", ticket_id=ticket)
        elif errand == "stray":
            tool, argument = draw.choice(
                [("get_order", "order_id"), ("cancel_order", "order_id"), ("get_customer", "customer_id")]
            )
            call(tool, **{argument: f"X{draw.randrange(100, 999)}"})
    return Trace(name, calls, TOOLS, INSTRUCTIONS)


def record(count=60, seed=0, *, reset=True):
    """Recordings of `count` episodes, each from the same world unless `reset` is false."""
    draw, shop = random.Random(seed), Shop()
    return [record_episode(f"e{number}", Shop() if reset else shop, draw) for number in range(count)]
