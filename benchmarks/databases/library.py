"""An invented lending library: its tables, its rows, and the statements that scripted episodes send to it."""

from __future__ import annotations

import random
from collections.abc import Iterator

TITLES = [
    *("Salt Roads", "The Quiet Engine", "A Field Guide to Fog", "Winter Ledger", "Maps of Nowhere", "Iron Orchard"),
    *("Tide Tables", "Glass Harbour", "Small Hours", "The Last Ferry", "Paper Moons", "Night Bus", "Low Orbit"),
    "Keeper's Cottage",
]
NAMES = ["Ada Quill", "Ben Marsh", "Cleo Varga", "Dev Rao", "Eva Lund", "Finn O'Hara", "Gus Petit", "Hana Sato"]
GENRES, PLANS, STATES = ["fiction", "history", "science", "travel"], ["basic", "plus"], ["out", "returned", "lost"]
TABLES = ["members", "books", "loans"]
LOANS = 18


def quoted(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def email(name: str) -> str:
    return name.lower().replace(" ", ".").replace("'", "") + "@example.org"


def key(dialect: str, table: str) -> str:
    counted = {
        "postgres": "SERIAL",
        "mysql": "INT AUTO_INCREMENT",
        "duckdb": f"INTEGER DEFAULT nextval('{table}_id')",
    }
    return f"id {counted[dialect]} PRIMARY KEY"


def setup(dialect: str) -> list[str]:
    """The statements that make the initial world."""
    draw, time = random.Random(0), "DATETIME" if dialect == "mysql" else "TIMESTAMP"
    members = [
        f"({quoted(name)}, '{email(name)}', '{draw.choice(PLANS)}', {draw.random() < 0.7}, "
        f"'2025-{draw.randint(1, 12):02}-{draw.randint(1, 28):02} "
        f"{draw.randint(9, 17):02}:{draw.randint(1, 59):02}:00')"
        for name in NAMES
    ]
    books = [
        f"({quoted(title)}, '{draw.choice(GENRES)}', {draw.randint(500, 4000) / 100}, {draw.randint(1, 9)})"
        for title in TITLES
    ]
    loans = [
        f"({draw.randint(1, len(NAMES) - 1)}, {draw.randint(1, len(TITLES))}, "
        f"'2026-0{1 + n // 9}-{1 + 3 * (n % 9):02}', "
        f"'{draw.choice(STATES)}', {draw.choice(['NULL', 'NULL', '1.50', '4.00'])})"
        for n in range(LOANS)
    ]
    return [
        *(f"CREATE SEQUENCE {table}_id" for table in TABLES if dialect == "duckdb"),
        f"CREATE TABLE members ({key(dialect, 'members')}, name VARCHAR(60) NOT NULL, email VARCHAR(80) UNIQUE, "
        f"plan VARCHAR(10) NOT NULL DEFAULT 'basic', active BOOLEAN NOT NULL DEFAULT TRUE, joined_at {time})",
        f"CREATE TABLE books ({key(dialect, 'books')}, title VARCHAR(80) NOT NULL, genre VARCHAR(20), "
        "price DECIMAL(6,2) NOT NULL, copies INTEGER NOT NULL DEFAULT 1 CHECK (copies >= 0))",
        f"CREATE TABLE loans ({key(dialect, 'loans')}, member_id INTEGER NOT NULL, book_id INTEGER NOT NULL, "
        "due_on DATE NOT NULL, status VARCHAR(10) NOT NULL DEFAULT 'out', fine DECIMAL(5,2), "
        "FOREIGN KEY (member_id) REFERENCES members (id), FOREIGN KEY (book_id) REFERENCES books (id))",
        f"INSERT INTO members (name, email, plan, active, joined_at) VALUES {', '.join(members)}",
        f"INSERT INTO books (title, genre, price, copies) VALUES {', '.join(books)}",
        f"INSERT INTO loans (member_id, book_id, due_on, status, fine) VALUES {', '.join(loans)}",
    ]


class Script(random.Random):
    """One episode. A step is a statement, `list`, or `describe TABLE`."""

    def __init__(self, seed: str, dialect: str) -> None:
        super().__init__(seed)
        self.dialect = dialect

    def steps(self) -> Iterator[str]:
        yield from ["list"] * (self.random() < 0.5)
        yield from [f"describe {self.choice(TABLES)}"] * (self.random() < 0.5)
        ending = self.choice(["", ";"])
        for _ in range(self.randint(3, 6)):
            for statement in self.choice([self.look, self.look, self.report, self.change, self.lend])():
                if self.random() < 0.06:
                    yield self.mistaken(statement) + ending
                yield statement + ending

    def mistaken(self, statement: str) -> str:
        slips = [("books", "book"), ("loans", "borrowings"), ("due_on", "due_date"), ("copies", "stock")]
        slips += [("status", "state"), ("title", "titel"), ("plan", "tier"), ("members", "users"), ("fine", "fee")]
        return statement.replace(*self.choice([slip for slip in slips if slip[0] in statement] or slips))

    def day(self) -> str:
        return f"'2026-0{self.randint(1, 3)}-{self.randint(1, 28):02}'"

    def look(self) -> list[str]:
        name, book, member = self.choice(NAMES), self.randint(1, len(TITLES) + 1), self.randint(1, len(NAMES))
        order = self.choice(["", " ORDER BY id", " ORDER BY id DESC LIMIT 3"])
        shown = self.choice(["*", "id, title, copies", "title, price", "id, title, genre, price"])
        loan = self.choice(["*", "id, due_on, status", "id, book_id, fine"])
        options = [
            f"SELECT * FROM members WHERE name = {quoted(name)}",
            f"SELECT id, plan, active FROM members WHERE email = '{email(name)}'",
            f"SELECT name, joined_at FROM members WHERE active = {self.choice(['TRUE', 'FALSE'])} ORDER BY joined_at",
            f"SELECT {shown} FROM books WHERE id = {book}",
            f"SELECT {shown} FROM books WHERE genre = '{self.choice(GENRES)}'{order}",
            f"SELECT {shown} FROM books WHERE price < {self.randint(8, 30)} ORDER BY price DESC LIMIT 4",
            f"SELECT {shown} FROM books WHERE title LIKE '%{self.choice(['The', 'Ho', 'or', 'Moon'])}%'{order}",
            f"SELECT {loan} FROM loans WHERE member_id = {member}{order}",
            f"SELECT {loan} FROM loans WHERE due_on < {self.day()} AND status = 'out'{order}",
            f"SELECT {loan} FROM loans WHERE status IN ('lost', 'returned') AND fine IS NOT NULL{order}",
            "SELECT l.id, m.name, b.title, l.due_on FROM loans l JOIN members m ON m.id = l.member_id "
            f"JOIN books b ON b.id = l.book_id WHERE l.status = '{self.choice(STATES)}' ORDER BY l.id",
            f"SELECT b.title, l.status FROM loans l JOIN books b ON b.id = l.book_id WHERE l.member_id = {member} "
            "ORDER BY l.due_on, l.id",
        ]
        return [self.choice(options)]

    def report(self) -> list[str]:
        alias, genre = self.choice(["n", "total", "loans"]), self.choice(GENRES)
        options = [
            f"SELECT COUNT(*) FROM {self.choice(TABLES)}",
            f"SELECT COUNT(*) AS {alias} FROM loans WHERE status = '{self.choice(STATES)}'",
            f"SELECT status, COUNT(*) AS {alias} FROM loans GROUP BY status{self.choice(['', ' ORDER BY status'])}",
            "SELECT genre, SUM(copies) AS copies, MAX(price) AS dearest FROM books GROUP BY genre ORDER BY genre",
            f"SELECT ROUND(AVG(price), 2) AS average FROM books WHERE genre = '{genre}'",
            f"SELECT AVG(copies) FROM books WHERE genre = '{genre}'",
            f"SELECT SUM(price * copies) AS worth FROM books WHERE genre = '{genre}'",
            f"SELECT COALESCE(SUM(fine), 0) AS owed FROM loans WHERE member_id = {self.randint(1, len(NAMES))}",
            f"SELECT m.name, COUNT(l.id) AS {alias} FROM members m LEFT JOIN loans l ON l.member_id = m.id "
            f"GROUP BY m.id, m.name ORDER BY {alias} DESC, m.name LIMIT {self.randint(2, 5)}",
            "SELECT title FROM books WHERE id NOT IN (SELECT book_id FROM loans) ORDER BY title",
            "SELECT MIN(due_on) AS first_due, MAX(due_on) AS last_due FROM loans WHERE status = 'out'",
        ]
        return [self.choice(options)]

    def change(self) -> list[str]:
        book, loan, name = self.randint(1, len(TITLES)), self.randint(1, LOANS), self.choice(NAMES)
        new = self.choice(["Ivy Stone", "Jon Beck", "Kit Moss", name])
        table = self.choice(["holds", "reviews", "fees"])
        options = [
            [f"UPDATE books SET copies = copies {self.choice('+-')} {self.randint(1, 5)} WHERE id = {book}"],
            [f"UPDATE books SET price = {self.randint(500, 4000) / 100} WHERE id = {book}"],
            [f"UPDATE members SET plan = '{self.choice(PLANS)}' WHERE name = {quoted(name)}"],
            [f"UPDATE loans SET status = 'returned', fine = {self.choice([0, 2.5])} WHERE id = {loan}"],
            [f"UPDATE loans SET fine = 5 WHERE status = 'out' AND due_on < {self.day()}"],
            [f"DELETE FROM loans WHERE id = {loan}", "SELECT COUNT(*) AS n FROM loans"],
            [f"DELETE FROM books WHERE id = {book}"],
            [
                f"INSERT INTO members (name, email) VALUES ({quoted(new)}, '{email(new)}')",
                f"SELECT * FROM members WHERE email = '{email(new)}'",
            ],
            [
                f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, book_id INTEGER, note VARCHAR(40))",
                f"INSERT INTO {table} VALUES (1, {book}, 'Check the spine')",
                f"SELECT * FROM {table}",
            ],
        ]
        chosen = self.choice(options)
        checks = {"books": f"SELECT * FROM books WHERE id = {book}", "loans": "SELECT * FROM loans WHERE fine > 0"}
        is_checked = chosen[0].split()[1] in checks and self.random() < 0.6
        return [*chosen, checks[chosen[0].split()[1]]] if is_checked else chosen

    def lend(self) -> list[str]:
        member, book = self.randint(1, len(NAMES) + 1), self.randint(1, len(TITLES))
        returning = " RETURNING id" if self.dialect != "mysql" and self.random() < 0.4 else ""
        return [
            f"INSERT INTO loans (member_id, book_id, due_on) VALUES ({member}, {book}, {self.day()}){returning}",
            f"UPDATE books SET copies = copies - 1 WHERE id = {book}",
            f"SELECT * FROM loans WHERE member_id = {member} ORDER BY id DESC LIMIT 1",
        ]
