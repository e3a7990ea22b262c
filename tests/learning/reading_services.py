"""Services that only answer questions. Each is one kind of query over the same shelf of books."""

from collections import Counter

from learning.exams import WORDS, Service, mostly, need, phrase, tool

GENRES = ["poetry", "travel", "crime", "history"]
PEOPLE = ["Ada Okoro", "Ben Marsh", "Cyd Novak", "Dev Rao", "Eli Stone"]


class Shelf(Service):
    def start(self, draw):
        self.authors = {
            f"A{10 + n}": {"id": f"A{10 + n}", "name": name, "born": 1950 + 7 * n} for n, name in enumerate(PEOPLE)
        }
        years, pages = draw.sample(range(1980, 2025), 14), draw.sample(range(90, 700), 14)
        self.books = {
            f"B{100 + n}": {
                "id": f"B{100 + n}",
                "title": phrase(draw).title(),
                "author_id": draw.choice(list(self.authors)),
                "genre": draw.choice(GENRES),
                "year": years[n],
                "pages": pages[n],
            }
            for n in range(14)
        }

    @tool
    def get_book(self, book_id: str):
        need(book_id in self.books, f"No book {book_id}")
        return self.books[book_id]

    def errand(self, call, draw):
        for _ in range(3):
            call("get_book", book_id=mostly(draw, self.books))
            self.ask(call, draw)

    def ask(self, call, draw):
        pass


class Get(Shelf):
    """A key that is no record's is refused in words that hold it."""


class Filter(Shelf):
    """Optional filters that combine, one of them blind to case."""

    @tool
    def list_books(self, genre: str = "", author_id: str = ""):
        books = self.books.values()
        return [b for b in books if genre.lower() in ("", b["genre"]) and author_id in ("", b["author_id"])]

    def ask(self, call, draw):
        genre = draw.choice([str.lower, str.upper, str.title])(draw.choice(GENRES))
        call("list_books", genre=draw.choice([genre, genre, None]), author_id=draw.choice([*self.authors, None, None]))


class Search(Shelf):
    """A piece of a title, in any case, answered with a projection."""

    @tool
    def search_books(self, query: str):
        found = [book for book in self.books.values() if query.lower() in book["title"].lower()]
        return {"query": query, "results": [{"id": book["id"], "title": book["title"]} for book in found]}

    def ask(self, call, draw):
        word = draw.choice([*WORDS, "zebra"])[draw.randrange(2) : draw.randint(3, 6)]
        call("search_books", query=draw.choice([word, word.upper()]))


class Range(Shelf):
    @tool
    def list_published(self, since: int, until: int):
        return [book for book in self.books.values() if since <= book["year"] <= until]

    def ask(self, call, draw):
        since = draw.randrange(1978, 2020)
        call("list_published", since=since, until=since + draw.randrange(20))


class OrderAndLimit(Shelf):
    @tool
    def list_longest(self, since: int, limit: int = 3):
        recent = [book for book in self.books.values() if book["year"] >= since]
        return sorted(recent, key=lambda book: -book["pages"])[:limit]

    def ask(self, call, draw):
        call("list_longest", since=draw.randrange(1978, 2024), limit=draw.choice([None, *range(1, 9)]))


class Pages(Shelf):
    @tool
    def list_books(self, offset: int = 0, limit: int = 5):
        return {"total": len(self.books), "items": list(self.books.values())[offset : offset + limit]}

    def ask(self, call, draw):
        call("list_books", offset=draw.choice([None, *range(15)]), limit=draw.choice([None, *range(1, 9)]))


class Count(Shelf):
    """A count, a sum and a tally beside the records that they are of."""

    @tool
    def list_since(self, year: int):
        found = [book for book in self.books.values() if book["year"] >= year]
        return {"count": len(found), "pages": sum(book["pages"] for book in found), "books": found}

    @tool
    def count_since(self, year: int):
        return {"count": sum(book["year"] >= year for book in self.books.values())}

    @tool
    def count_genres(self, since: int):
        return {"by_genre": Counter(book["genre"] for book in self.books.values() if book["year"] >= since)}

    def ask(self, call, draw):
        call(draw.choice(["list_since", "count_since"]), year=draw.randrange(1975, 2030))
        if draw.random() < 0.5:
            call("count_genres", since=draw.randrange(1975, 2030))


class Join(Shelf):
    """A write to an author shows in the books that are joined to it."""

    @tool
    def get_author(self, author_id: str):
        need(author_id in self.authors, f"No author {author_id}")
        return self.authors[author_id]

    @tool
    def rename_author(self, author_id: str, name: str):
        self.get_author(author_id)["name"] = name
        return self.authors[author_id]

    @tool
    def get_citation(self, book_id: str):
        book = self.get_book(book_id)
        return {"title": book["title"], "author": self.authors[book["author_id"]]["name"], "year": book["year"]}

    def ask(self, call, draw):
        book = draw.choice(list(self.books.values()))
        call("get_author", author_id=book["author_id"])
        if draw.random() < 0.4:
            call("rename_author", author_id=book["author_id"], name=phrase(draw).title())
        call("get_citation", book_id=book["id"])


class Stateless(Service):
    """Answers that are worked out from the arguments alone."""

    @tool
    def measure(self, text: str):
        return {"upper": text.upper(), "length": len(text)}

    @tool
    def quote(self, price: float, quantity: int):
        need(quantity > 0, "The quantity must be positive")
        return {"total": round(price * quantity, 2)}

    def errand(self, call, draw):
        call("measure", text=phrase(draw))
        call("quote", price=draw.randrange(100, 9000) / 100, quantity=draw.randint(-2, 9))


SERVICES = [Get, Filter, Search, Range, OrderAndLimit, Pages, Count, Join, Stateless]
