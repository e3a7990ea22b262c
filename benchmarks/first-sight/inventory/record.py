"""PyPI's `trytond` and `trytond-stock` 8.2.1, the Tryton business server by B2CK and contributors (GPL 3 or later).

Each tool is one request to its REST API as the administrator, on SQLite. That API returns only the fields that are
asked for, so the adapter names them. World: an office supplier with 16 products in 4 categories, 4 shelves, 5 business
partners, 22 deliveries and 5 transfers.
"""

import base64
import json
import os
import subprocess
import sys
from datetime import date
from typing import Literal

import httpx
from harness import errand, given, tool
from sessions import Rest, copy_database, record

GOODS = {
    "Paper": ["Copy paper", "Sticky notes", "Envelopes", "Notebook", "Index cards", "Flip chart"],
    "Writing": ["Gel pen", "Pencil", "Marker", "Highlighter", "Eraser", "Chalk"],
    "Cables": ["USB cable", "HDMI cable", "Power strip", "Patch cable", "Charger", "Adapter"],
    "Kitchen": ["Coffee filter", "Mug", "Tea towel", "Water jug", "Sponge", "Kettle"],
}
PARTNERS = ["Nordpapier", "Vela Supplies", "Okada Trading", "Brightwire", "Casa Lima"]
NEW_PARTNERS = ["Alder & Co", "Penhaligon Ltd", "Kestrel Goods", "Mistral Office", "Tundra Parts", "Juniper Wholesale"]
SHELVES = ["Shelf A1", "Shelf A2", "Shelf B1", "Shelf B2"]
UNIT = COMPANY = CURRENCY = 1
FIELDS = {
    "product.category": "name rec_name parent",
    "product.template": "name code rec_name active type consumable list_price default_uom.name categories.name "
    "products.rec_name",
    "product.product": "name code rec_name active type consumable template list_price cost_price description "
    "default_uom.name categories.name",
    "stock.location": "name code rec_name active type parent",
    "stock.move": "rec_name state quantity planned_date unit_price unit.name product.rec_name from_location.name "
    "to_location.name company shipment",
    "stock.shipment.internal": "number reference state planned_date from_location.name to_location.name moves.rec_name "
    "moves.state",
    "party.party": "name code rec_name active email phone",
}
STEPS = {"draft": "confirm_transfer", "waiting": "reserve_transfer", "assigned": "complete_transfer"}
State = Literal["draft", "assigned", "done", "cancelled"]


def packed(value) -> str:
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode()


def decimal(text: str | None):
    return text and {"__class__": "Decimal", "decimal": text}


def day(text: str | None):
    return text and dict(zip(("__class__", "year", "month", "day"), ("date", *date.fromisoformat(text).timetuple())))


def where(**equal):
    return [[field, "=", value] for field, value in given(**equal).items()]


class Inventory(Rest):
    writes = "create_|update_|confirm_|reserve_|complete_|cancel_|delete_"

    def start(self, scratch, stack):
        self.live = scratch / "stock.sqlite"
        self.live.touch()
        (scratch / "password").write_text("an-invented-password")
        os.environ.update(TRYTOND_DATABASE__PATH=str(scratch), TRYTONPASSFILE=str(scratch / "password"))
        setup = ["-d", "stock", "-u", "stock", "--activate-dependencies", "--email", "admin@corp.example"]
        subprocess.run([sys.executable, "-m", "trytond.cli.admin", *setup], check=True)
        from trytond.application import Pool, app
        from trytond.transaction import Transaction

        (pool := Pool("stock")).init()
        with Transaction().start("stock", 0):
            key = pool.get("res.user.application").create([{"user": 1, "application": "rest"}])[0].key
        url, headers = "http://stock.example/stock/rest/model", {"Authorization": f"Bearer {key}"}
        self.client = httpx.Client(transport=httpx.WSGITransport(app), base_url=url, headers=headers)

    def seed(self, e):
        self.request("POST", "/currency.currency", {"name": "Euro", "code": "EUR", "symbol": "€"})
        company = {"party": e("create_partner", name="Harbour Office Supplies")["id"], "currency": CURRENCY}
        self.request("POST", "/company.company", company)
        self.request("PUT", "/res.user/1", {"companies": [["add", [COMPANY]]], "company": COMPANY})
        self.client.headers["X-Tryton-Context"] = packed({"company": COMPANY})
        self.places = {place["name"]: place["id"] for place in e("list_locations")}
        self.shelves = [e("create_location", name=n, parent_id=self.places["Storage Zone"])["id"] for n in SHELVES]
        for name in PARTNERS:
            e("create_partner", name=name, email=f"orders@{name.split()[0].lower()}.example")
        for category, names in GOODS.items():
            id = json.loads(self.request("POST", "/product.category", {"name": category}))["id"]
            for name in names[:4]:
                product = e("create_product", **self.product(e, name, id))["products"][0]["id"]
                e("complete_move", move_id=e("create_move", **self.delivery(e, product))["id"])
        for number, move in enumerate(e.sample(e("list_moves"), 5)):
            id = e("create_transfer", **self.transfer(e, move))["id"]
            for step in list(STEPS.values())[: number % 4]:
                e(step, transfer_id=id)
        for product in e.sample(range(1, 17), 6):
            e("create_move", **self.delivery(e, product), planned_date=e.day(5, 25))

    def save(self):
        copy_database(self.live, self.live.with_name("initial"))

    def reset(self):
        copy_database(self.live.with_name("initial"), self.live)

    def model(self, method, path, body=None, domain=None, **query):
        fields = FIELDS[path.split("/")[0]].split()
        return self.request(method, f"/{path}", body, f=fields, d=packed(domain) if domain else None, **query)

    @tool
    def list_categories(self):
        """List product categories."""
        return self.model("GET", "product.category")

    @tool
    def list_products(self, name: str | None = None, category_id: int | None = None, limit: int = 20):
        """List active products, optionally by a part of their name or by category."""
        domain = [["name", "ilike", f"%{name}%"]] * bool(name) + [["categories", "in", [category_id]]] * bool(
            category_id
        )
        return self.model("GET", "product.product", domain=domain, s=limit)

    @tool
    def get_product(self, product_id: int):
        """Get a product."""
        return self.model("GET", f"product.product/{product_id}")

    @tool
    def create_product(self, name: str, code: str, category_id: int, list_price: str):
        """Create a product template with one product, counted in units."""
        fields = given(name=name, code=code, list_price=decimal(list_price), type="goods", default_uom=UNIT)
        links = {"categories": [["add", [category_id]]], "products": [["create", [{}]]]}
        return self.model("POST", "product.template", fields | links)

    @tool
    def update_product(self, product_id: int, description: str | None = None, active: bool | None = None):
        """Describe or archive a product."""
        return self.model("PUT", f"product.product/{product_id}", given(description=description, active=active))

    @tool
    def update_price(self, template_id: int, list_price: str):
        """Change the list price of a product's template."""
        return self.model("PUT", f"product.template/{template_id}", {"list_price": decimal(list_price)})

    @tool
    def list_locations(self, type: Literal["storage", "supplier", "customer", "lost_found"] | None = None):
        """List stock locations."""
        return self.model("GET", "stock.location", domain=where(type=type))

    @tool
    def create_location(self, name: str, parent_id: int):
        """Create a storage location inside another."""
        return self.model("POST", "stock.location", {"name": name, "parent": parent_id, "type": "storage"})

    @tool
    def get_stock(self, product_id: int):
        """Get the quantity of a product that is in the warehouse now."""
        headers = {"X-Tryton-Context": packed({"company": COMPANY, "locations": [self.places["Storage Zone"]]})}
        fields = {"f": ["rec_name", "quantity", "default_uom.name"]}
        return self.client.get(f"/product.product/{product_id}", params=fields, headers=headers).raise_for_status().text

    @tool
    def list_moves(self, state: State | None = None, product_id: int | None = None, limit: int = 20):
        """List stock moves, the newest first."""
        return self.model("GET", "stock.move", domain=where(state=state, product=product_id), s=limit)

    @tool
    def create_move(
        self,
        product_id: int,
        quantity: float,
        from_location_id: int,
        to_location_id: int,
        unit_price: str | None = None,
        planned_date: str | None = None,
    ):
        """Draft a stock move. One from a supplier needs a unit price."""
        move = given(product=product_id, quantity=quantity, from_location=from_location_id, to_location=to_location_id)
        more = given(unit_price=decimal(unit_price), currency=unit_price and CURRENCY, planned_date=day(planned_date))
        return self.model("POST", "stock.move", move | more | {"unit": UNIT, "company": COMPANY})

    @tool
    def update_move(self, move_id: int, quantity: float | None = None, planned_date: str | None = None):
        """Change a draft move."""
        return self.model("PUT", f"stock.move/{move_id}", given(quantity=quantity, planned_date=day(planned_date)))

    @tool
    def complete_move(self, move_id: int):
        """Book a move as done."""
        return self.model("POST", f"stock.move/{move_id}/do", {})

    @tool
    def cancel_move(self, move_id: int):
        """Cancel a move."""
        return self.model("POST", f"stock.move/{move_id}/cancel", {})

    @tool
    def delete_move(self, move_id: int):
        """Delete a draft or cancelled move."""
        return self.model("DELETE", f"stock.move/{move_id}")

    @tool
    def list_transfers(self, state: Literal["draft", "waiting", "assigned", "done"] | None = None):
        """List transfers between the company's own locations."""
        return self.model("GET", "stock.shipment.internal", domain=where(state=state))

    @tool
    def create_transfer(
        self, product_id: int, quantity: float, from_location_id: int, to_location_id: int, planned_date: str
    ):
        """Draft a transfer. It is then confirmed, reserved and completed."""
        route = given(from_location=from_location_id, to_location=to_location_id, company=COMPANY)
        moves = [["create", [route | given(product=product_id, quantity=quantity, unit=UNIT)]]]
        dates = dict.fromkeys(("planned_date", "planned_start_date"), day(planned_date))
        return self.model("POST", "stock.shipment.internal", route | dates | {"moves": moves})

    @tool
    def confirm_transfer(self, transfer_id: int):
        """Confirm a draft transfer."""
        return self.model("POST", f"stock.shipment.internal/{transfer_id}/wait", {})

    @tool
    def reserve_transfer(self, transfer_id: int):
        """Reserve the goods of a waiting transfer."""
        return self.model("POST", f"stock.shipment.internal/{transfer_id}/assign_try", {})

    @tool
    def complete_transfer(self, transfer_id: int):
        """Book an assigned transfer as done."""
        return self.model("POST", f"stock.shipment.internal/{transfer_id}/do", {})

    @tool
    def list_partners(self):
        """List suppliers and customers."""
        return self.model("GET", "party.party")

    @tool
    def create_partner(self, name: str, email: str | None = None):
        """Create a supplier or customer."""
        contacts = [["create", [{"type": "email", "value": email}]]] if email else None
        return self.model("POST", "party.party", given(name=name, contact_mechanisms=contacts))

    def price(self, e):
        return f"{e.randint(1, 24)}.{e.choice(['00', '25', '50', '90'])}"

    def product(self, e, name, category):
        code = f"{name[:3].upper()}-{e.randint(100, 999)}"
        return {"name": name, "code": code, "category_id": category, "list_price": self.price(e)}

    def delivery(self, e, product):
        route = {"from_location_id": self.places["Supplier"], "to_location_id": e.choice(self.shelves)}
        return {"product_id": product, "quantity": e.choice([20, 40, 50, 100]), **route, "unit_price": self.price(e)}

    def transfer(self, e, delivery):
        product, shelf = delivery["product"]["id"], delivery["to_location"]["id"]
        route = {"from_location_id": shelf, "to_location_id": e.choice([s for s in self.shelves if s != shelf])}
        return {"product_id": product, "quantity": e.randint(1, 10), **route, "planned_date": e.day(5, 12)}

    def some_product(self, e):
        if e.chance(0.5):
            products = e("list_products", name=e.choice(e.choice(list(GOODS.values()))[:4]).split()[0].lower())
        else:
            category = e.choice(e("list_categories"))["id"] if e.chance(0.3) else e.randint(1, 4)
            products = e("list_products", **e.maybe(0.8, category_id=category))
        return e.choice(products) if products else None

    @errand(2)
    def reorder(self, e):
        if product := self.some_product(e):
            if e.chance(0.5):
                e("get_stock", product_id=product["id"])
            order = self.delivery(e, product["id"]) | e.maybe(0.7, planned_date=e.day(5, 25))
            if e.chance(0.08):
                e("create_move", **{name: value for name, value in order.items() if name != "unit_price"})
            e("create_move", **order)

    @errand(2.5)
    def work_through_drafts(self, e):
        if moves := [move for move in e("list_moves", state="draft") if not move["shipment"]]:
            id, choice = e.choice(moves)["id"], e.random()
            if choice < 0.55:
                if (done := e("complete_move", move_id=id)) and e.chance(0.25):
                    e("get_stock", product_id=done["product"]["id"])
            elif choice < 0.8:
                e(
                    "update_move",
                    move_id=id,
                    **e.choice([{"quantity": e.randint(2, 30)}, {"planned_date": e.day(9, 40)}]),
                )
            else:
                e(e.choice(["cancel_move", "cancel_move", "delete_move"]), move_id=id)

    @errand(1)
    def shift_goods(self, e):
        if product := self.some_product(e):
            moves = e("list_moves", product_id=product["id"], state="done")
            if moves and (made := e("create_transfer", **self.transfer(e, moves[-1]))) and e.chance(0.6):
                e("confirm_transfer", transfer_id=made["id"])

    @errand(1.2)
    def move_transfers_along(self, e):
        transfers = e("list_transfers", **e.maybe(0.4, state=e.choice(list(STEPS))))
        transfer = e.choice([row for row in transfers if row["state"] in STEPS] or [None])
        for _ in range(e.randint(1, 2)):
            if transfer and transfer["state"] in STEPS:
                transfer = e(STEPS[transfer["state"]], transfer_id=transfer["id"])

    @errand(1)
    def add_a_product(self, e):
        category = e.choice(e("list_categories"))
        name = f"{e.choice(GOODS[category['name']][3:])} {e.choice(['S', 'M', 'XL', 'Pro', 'Eco'])}"
        if (made := e("create_product", **self.product(e, name, category["id"]))) and e.chance(0.5):
            e("create_move", **self.delivery(e, made["products"][0]["id"]))

    @errand(1.8)
    def keep_the_catalogue(self, e):
        if product := self.some_product(e):
            if e.chance(0.5):
                e("update_price", template_id=product["template"], list_price=self.price(e))
            else:
                text = e.choice(["Sold in boxes of ten.", "Recycled.", "Keep dry.", "New packaging from April."])
                e("update_product", product_id=product["id"], **e.maybe(0.8, description=text) or {"active": False})
            if e.chance(0.25):
                e("get_product", product_id=product["id"])

    @errand(0.5)
    def add_a_shelf(self, e):
        e("list_locations", **e.maybe(0.6, type="storage"))
        e("create_location", name=f"Shelf {e.choice('CDE')}{e.randint(1, 6)}", parent_id=self.places["Storage Zone"])

    @errand(0.6)
    def add_a_partner(self, e):
        if (name := e.choice(NEW_PARTNERS)) not in [partner["name"] for partner in e("list_partners")]:
            e("create_partner", name=name, **e.maybe(0.7, email=f"sales@{name.split()[0].lower()}.example"))


record(Inventory())
