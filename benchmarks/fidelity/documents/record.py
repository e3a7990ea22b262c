"""PyPI's `kinto` 26.5.0, a store of JSON documents in collections, by Mozilla (Apache-2.0).

Each tool is one request to its WSGI application, with the in-memory storage and one user's bucket, and gives the
response's body. A status of 400 or more sets `isError`. World: 3 collections with 21 records.
"""

import copy
import json
import logging

from harness import Adapter, Refusal, errand, given, record, tool

FIELDS = {
    "plants": {
        "name": ["Fern", "Basil", "Aloe", "Ivy", "Mint", "Cactus", "Orchid", "Palm", "Sage", "Thyme"],
        "room": ["kitchen", "hall", "study"],
        "height": range(5, 120),
    },
    "films": {
        "name": ["Low Tide", "North Road", "The Kiln", "Paper Moons", "Salt", "Night Bus", "Vantage", "Undertow"],
        "genre": ["drama", "comedy", "thriller"],
        "rating": range(1, 11),
    },
    "trails": {
        "name": ["Ridge Loop", "Mill Path", "Otter Bank", "High Moor", "Quarry Way", "Pine Steps", "Old Railway"],
        "grade": ["easy", "moderate", "hard"],
        "km": range(2, 30),
    },
}
NEW_COLLECTIONS = ["recipes", "games", "albums", "tools", "birds"]


class Documents(Adapter):
    writes = "create_|update_|delete_"
    made_up = Adapter.made_up + r"|1\d{12}"

    def start(self, scratch, stack):
        import kinto
        from pyramid.config import Configurator
        from pyramid.request import Request

        logging.disable(logging.ERROR)
        settings = {f"kinto.{part}_backend": f"kinto.core.{part}.memory" for part in ("storage", "permission", "cache")}
        settings |= {"multiauth.policies": "basicauth", "kinto.userid_hmac_secret": "fidelity"}
        config = Configurator(settings=settings, root_factory=kinto.RouteFactory)
        self.app, self.blank = kinto.main({}, config=config), Request.blank
        self.stores = config.registry.storage, config.registry.permission
        self.request("PUT", "")

    def seed(self, e):
        for collection, fields in FIELDS.items():
            e("create_collection", collection=collection)
            for name in fields["name"][:7]:
                e("create_record", collection=collection, data=self.data(e, collection) | {"name": name})

    def save(self):
        parts = ("_store", "_cemetery", "_timestamps")
        self.initial = [{k: copy.deepcopy(v) for k, v in vars(store).items() if k in parts} for store in self.stores]

    def reset(self):
        for store, initial in zip(self.stores, self.initial):
            vars(store).update(copy.deepcopy(initial))

    def request(self, method, path, data=None, **query):
        request = self.blank(f"/v1/buckets/home{path}", method=method, authorization="Basic ZGFuYTo=")
        request.GET.update({name: str(value) for name, value in given(**query).items()})
        if data is not None:
            request.content_type, request.body = "application/json", json.dumps({"data": data}).encode()
        response = request.get_response(self.app)
        if response.status_code >= 400:
            raise Refusal(response.text)
        return response.text

    @tool
    def list_collections(self):
        """List the collections, the latest first."""
        return self.request("GET", "/collections")

    @tool
    def create_collection(self, collection: str):
        """Create a collection, or get the one of that name."""
        return self.request("POST", "/collections", {"id": collection})

    @tool
    def delete_collection(self, collection: str):
        """Delete a collection with its records."""
        return self.request("DELETE", f"/collections/{collection}")

    @tool
    def list_records(
        self, collection: str, where: dict | None = None, sort: str | None = None, limit: int | None = None
    ):
        """List records, by default the latest first. `where` holds fields' values. A `sort` of -name is descending."""
        return self.request("GET", f"/collections/{collection}/records", _sort=sort, _limit=limit, **where or {})

    @tool
    def get_record(self, collection: str, record_id: str):
        """Get a record."""
        return self.request("GET", f"/collections/{collection}/records/{record_id}")

    @tool
    def create_record(self, collection: str, data: dict):
        """Add a record."""
        return self.request("POST", f"/collections/{collection}/records", data)

    @tool
    def update_record(self, collection: str, record_id: str, data: dict):
        """Change the given fields of a record."""
        return self.request("PATCH", f"/collections/{collection}/records/{record_id}", data)

    @tool
    def delete_record(self, collection: str, record_id: str):
        """Delete a record."""
        return self.request("DELETE", f"/collections/{collection}/records/{record_id}")

    def data(self, e, collection):
        return {name: e.choice(values) for name, values in FIELDS[collection].items()}

    def query(self, e, collection):
        _, category, _ = FIELDS[collection]
        where = e.maybe(0.35, where={category: e.choice(FIELDS[collection][category])})
        return {"collection": collection} | where | e.maybe(0.25, sort="name") | e.maybe(0.2, limit=e.randint(2, 5))

    @errand(2)
    def add(self, e):
        collection = e.choice(list(FIELDS))
        new = {"collection": collection, "data": self.data(e, collection)}
        made = e.slip(0.15, "create_record", new, {"collection": collection[:-1]})["data"]
        if e.chance(0.4):
            e("get_record", collection=collection, record_id=made["id"])
        else:
            e("list_records", **self.query(e, collection))

    @errand(4)
    def change(self, e):
        collection = e.choice(list(FIELDS))
        if not (
            records := e.slip(0.08, "list_records", self.query(e, collection), {"collection": collection[:-1]})["data"]
        ):
            return
        key = {"collection": collection, "record_id": e.choice(records)["id"]}
        unknown = {"record_id": "-".join(e.word("0123456789abcdef", size) for size in (8, 4, 4, 4, 12))}
        for _ in range(e.randint(1, 2)):
            field = e.choice(list(FIELDS[collection])[1:])
            if e.chance(0.3):
                e.slip(0.15, "delete_record", key, unknown)
                break
            e.slip(0.15, "update_record", key | {"data": {field: e.choice(FIELDS[collection][field])}}, unknown)
        e("get_record", **key) if e.chance(0.4) else e("list_records", collection=collection)

    @errand(1.5)
    def arrange(self, e):
        collection = e.choice(NEW_COLLECTIONS)
        e.slip(0.15, "create_collection", {"collection": collection}, {"collection": f"my {collection}"})
        if e.chance(0.6):
            e("create_record", collection=collection, data={"name": e.choice(["First", "Sample", "Draft"])})
            e("list_records", collection=collection)
        if e.chance(0.4):
            e.slip(0.2, "delete_collection", {"collection": collection}, {"collection": collection[:-1]})
        e("list_collections")


if __name__ == "__main__":
    record(Documents())
