"""PyPI's `localstripe` 1.15.10, a stateful stand-in for Stripe's API by Adrien Vergé.

The program is under GPL-3.0-or-later. None of it is here: the recordings hold only its answers about invented data.
Each tool calls the function behind one REST route, in process, and gives the response's body. An error sets
`isError`. Webhooks and saving to disk are off. World: 10 customers, 14 charges, 3 refunds, 5 products and 4 coupons.
"""

import pickle
import string
from typing import Literal

from harness import Adapter, Refusal, errand, given, record, tool

CUSTOMERS = ["Ada Byrne", "Bruno Costa", "Celine Roy", "Dmitri Volkov", "Eva Horvat", "Femi Ade"]
CUSTOMERS += ["Gita Rao", "Henrik Dahl", "Isla Grant", "Joao Pinto"]
NEWCOMERS = [
    f"{a} {b}" for a in ("Kira", "Leo", "Mona", "Nils", "Orla", "Piet") for b in ("Stone", "Vidal", "Weber", "Young")
]
GOODS = ["Starter plan", "Team plan", "Workshop", "Consulting hour", "Gift card", "Support pack", "Audit", "Extra seat"]
COUPONS = ["WELCOME", "SPRING", "LOYAL", "PARTNER", "STUDENT", "WINBACK", "LAUNCH", "FRIEND", "BULK"]
CARD = {"object": "card", "number": "4242424242424242", "exp_month": 12, "exp_year": 2030, "cvc": "123"}


def email(name):
    return f"{name.replace(' ', '.').lower()}@example.com"


class Payments(Adapter):
    writes = "create_|update_|delete_|capture_"
    made_up = r"[a-z]{2,4}_[A-Za-z0-9]{14}|177\d{7}"

    def start(self, scratch, stack):
        from localstripe import resources

        resources.Store.dump_to_disk = resources.schedule_webhook = lambda _: None
        self.api = resources

    def seed(self, e):
        customers = [e("create_customer", name=name, email=email(name))["id"] for name in CUSTOMERS]
        for customer in customers[:8]:
            self.api.Customer._api_add_source(customer, dict(CARD))
        charges = [e("create_charge", **self.charge(e, e.choice(customers[:8]))) for _ in range(14)]
        for charge in [charge for charge in charges if charge["captured"]][:3]:
            e("create_refund", charge=charge["id"], amount=charge["amount"] // 2)
        for name in GOODS[:5]:
            e("create_product", name=name)
        for code in COUPONS[:4]:
            e("create_coupon", id=code, duration="once", percent_off=e.choice([5, 10, 20]))

    def save(self):
        self.initial = pickle.dumps(dict(self.api.store))

    def reset(self):
        self.api.store.clear()
        self.api.store.update(pickle.loads(self.initial))

    def request(self, kind, action, *path, **data):
        try:
            return getattr(getattr(self.api, kind), f"_api_{action}")(*path, **given(**data))._export()
        except self.api.UserError as error:
            raise Refusal(error.body) from error

    @tool
    def list_customers(self, email: str | None = None, limit: int | None = None):
        """List customers, optionally those with an exact email address."""
        return self.request("Customer", "list_all", "/v1/customers", email=email, limit=limit)

    @tool
    def retrieve_customer(self, customer: str):
        """Get a customer by id."""
        return self.request("Customer", "retrieve", customer)

    @tool
    def create_customer(self, name: str, email: str, description: str | None = None):
        """Create a customer."""
        return self.request("Customer", "create", name=name, email=email, description=description)

    @tool
    def update_customer(
        self, customer: str, phone: str | None = None, description: str | None = None, metadata: dict | None = None
    ):
        """Change the given fields of a customer."""
        return self.request("Customer", "update", customer, phone=phone, description=description, metadata=metadata)

    @tool
    def delete_customer(self, customer: str):
        """Delete a customer."""
        return self.request("Customer", "delete", customer)

    @tool
    def create_charge(
        self, customer: str, amount: int, currency: str, description: str | None = None, capture: bool = True
    ):
        """Charge a customer's default card, in cents. With capture false, the amount is only authorised."""
        data = {"amount": amount, "currency": currency, "description": description, "capture": capture}
        return self.request("Charge", "create", customer=customer, **data)

    @tool
    def capture_charge(self, charge: str):
        """Capture an authorised charge."""
        return self.request("Charge", "capture", charge)

    @tool
    def retrieve_charge(self, charge: str):
        """Get a charge by id."""
        return self.request("Charge", "retrieve", charge)

    @tool
    def list_charges(self, customer: str):
        """List a customer's charges."""
        return self.request("Charge", "list_all", "/v1/charges", customer=customer)

    @tool
    def create_refund(self, charge: str, amount: int | None = None):
        """Refund a charge, or a part of it."""
        return self.request("Refund", "create", charge=charge, amount=amount)

    @tool
    def list_refunds(self, charge: str | None = None):
        """List refunds."""
        return self.request("Refund", "list_all", "/v1/refunds", charge=charge)

    @tool
    def list_products(self, active: bool | None = None):
        """List products."""
        return self.request("Product", "list_all", "/v1/products", active=active)

    @tool
    def create_product(self, name: str, description: str | None = None):
        """Create a product."""
        return self.request("Product", "create", name=name, description=description)

    @tool
    def update_product(self, product: str, active: bool | None = None, description: str | None = None):
        """Change the given fields of a product."""
        return self.request("Product", "update", product, active=active, description=description)

    @tool
    def list_coupons(self):
        """List coupons."""
        return self.request("Coupon", "list_all", "/v1/coupons")

    @tool
    def create_coupon(self, id: str, duration: Literal["once", "forever"], percent_off: float):
        """Create a coupon whose id is its code."""
        return self.request("Coupon", "create", id=id, duration=duration, percent_off=percent_off)

    @tool
    def delete_coupon(self, coupon: str):
        """Delete a coupon."""
        return self.request("Coupon", "delete", coupon)

    def charge(self, e, customer):
        charge = {"customer": customer, "amount": e.randint(5, 300) * 50, "currency": e.choice(["eur", "eur", "usd"])}
        return charge | e.maybe(0.7, description=e.choice(GOODS)) | e.maybe(0.3, capture=False)

    def unknown(self, e, argument, prefix):
        return {argument: f"{prefix}_{e.word(string.ascii_letters + string.digits, 14)}"}

    def find_customer(self, e):
        while True:
            query = {"email": email(e.choice(CUSTOMERS))} if e.chance(0.9) else {"limit": e.randint(2, 5)}
            if found := e("list_customers", **query)["data"]:
                return e.choice(found)["id"]

    @errand(3)
    def bill(self, e):
        customer = self.find_customer(e)
        charge = e.slip(
            0.2, "create_charge", self.charge(e, customer), self.unknown(e, "customer", "cus"), {"amount": -500}
        )
        if charge and e.chance(0.15 if charge["captured"] else 0.7):
            e("capture_charge", charge=charge["id"])
        if charge:
            e("retrieve_charge", charge=charge["id"]) if e.chance(0.5) else e("list_charges", customer=customer)

    @errand(3)
    def refund(self, e):
        if not (charges := e("list_charges", customer=self.find_customer(e))["data"]):
            return
        charge = e.choice(charges)
        key, unknown = {"charge": charge["id"]}, self.unknown(e, "charge", "ch")
        if not charge["captured"]:
            e("capture_charge", **key)
        e.slip(
            0.25,
            "create_refund",
            key | e.maybe(0.6, amount=e.randint(1, charge["amount"] // 50) * 25),
            unknown,
            {"amount": 0},
        )
        e.slip(0.2, "retrieve_charge", key, unknown) if e.chance(0.6) else e("list_refunds", **e.maybe(0.7, **key))

    @errand(3)
    def keep_customers(self, e):
        name, note = e.choice(NEWCOMERS), e.choice(["Met at the fair", "Reseller", "Pays late", "Key account"])
        if e.chance(0.45):
            key = {
                "customer": e("create_customer", name=name, email=email(name), **e.maybe(0.4, description=note))["id"]
            }
        else:
            key = {"customer": self.find_customer(e)}
        if e.chance(0.15):
            e("delete_customer", **key)
        else:
            label = {e.choice(["tier", "region"]): e.choice(["a", "b", "c"])}
            change = e.choice(
                [{"phone": f"+3120555{e.randint(1000, 9999)}"}, {"description": note}, {"metadata": label}]
            )
            e.slip(0.25, "update_customer", key | change, self.unknown(e, "customer", "cus"))
        e("retrieve_customer", **key)

    @errand(1.5)
    def keep_products(self, e):
        if e.chance(0.5):
            e.slip(
                0.2,
                "create_product",
                {"name": e.choice(GOODS[5:]), **e.maybe(0.5, description="New this spring")},
                {"name": ""},
            )
        change = e.choice(
            [{"active": False}, {"description": e.choice(["Billed monthly", "Billed yearly", "Limited offer"])}]
        )
        e("update_product", product=e.choice(e("list_products")["data"])["id"], **change)
        e("list_products", **e.maybe(0.6, active=e.chance(0.7)))

    @errand(1.5)
    def keep_coupons(self, e):
        e(
            "create_coupon",
            id=e.choice(COUPONS[2:]),
            duration=e.choice(["once", "forever"]),
            percent_off=e.randint(1, 10) * 5,
        )
        if e.chance(0.5):
            e("delete_coupon", coupon=e.choice(COUPONS[:6]))
        e("list_coupons")


if __name__ == "__main__":
    record(Payments())
