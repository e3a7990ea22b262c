import pytest

from toolfarm.environments.rules.run import Run
from toolfarm.environments.sql.database import Database
from toolfarm.environments.sql.engine import outcome
from toolfarm.environments.store.state import Base, State, TableSpec

SPELLED = ["integer", "bigint", "float", "decimal", "boolean", "date", "timestamp"]


class Session:
    """An episode of a database that starts empty."""

    def __init__(self, dialect, *statements):
        settings = {"dialect": dialect, "database": "shop", "listed": True, "clock": 1772445600, "foreign_keys": True}
        settings |= {"spelling": {"decimal": "text"}, "spelled": SPELLED}
        self.initial = {"__schema": {"settings": settings}}
        self.state = self._start()
        for statement in statements:
            assert "error" not in self(statement), statement

    def _start(self):
        specs = {name: TableSpec(name, ("id",), incidental=name == "__schema") for name in (*self.initial, "schema")}
        return State(Base(specs, lambda table, rows=self.initial: rows.get(table, {})))

    def settled(self):
        """Make what there is now the initial state."""
        self.initial = {name: dict(self.state.rows(name)) for name in ("__schema", *self.state.layers)}
        self.state = self._start()
        return self

    def __call__(self, text, parameters=None):
        run = Run(self.state, {})
        value = outcome(Database(run, "schema"), text, parameters)
        self.state.commit(run.after, text.encode())
        self.doubted = run.doubt
        return value

    def cells(self, text):
        return self(text)["cells"]

    def error(self, text):
        return self(text)["error"]["full"]


@pytest.fixture
def shop():
    def start(dialect):
        key = {"postgres": "SERIAL", "mysql": "INT AUTO_INCREMENT", "duckdb": "INTEGER DEFAULT nextval('s')"}
        key = f"id {key.get(dialect, 'INTEGER')} PRIMARY KEY"
        return Session(
            dialect,
            f"CREATE TABLE makers ({key}, name VARCHAR(12) NOT NULL UNIQUE, since DATE)",
            f"CREATE TABLE parts ({key}, maker_id INT, price DECIMAL(6,2) NOT NULL, stock INT DEFAULT 1 "
            "CHECK (stock >= 0), FOREIGN KEY (maker_id) REFERENCES makers (id))",
            "INSERT INTO makers (name, since) VALUES ('Acme', '2020-01-31'), ('Bolt', NULL)",
            "INSERT INTO parts (maker_id, price, stock) VALUES (1, 2.5, 4), (1, 10, 3), (2, 0.1, 3)",
        ).settled()

    return start
