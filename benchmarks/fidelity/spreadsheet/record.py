"""PyPI's `excel-mcp-server` 2.2.2, an MCP server for Excel workbooks, by Haris Musa (MIT).

It ran in process behind the MCP SDK's client. World: 3 workbooks with 6 sheets of plain values.
"""

import logging
import shutil

from harness import McpServer, errand, record

NAMES = ["Aiko", "Boris", "Cleo", "Dario", "Edith", "Femi", "Gwen", "Hassan", "Iris", "Joel", "Katya", "Lars"]
GOODS = ["Bolts", "Hinges", "Paint", "Rope", "Glue", "Nails", "Tape", "Wire", "Hooks", "Chalk"]
CITIES = ["Leeds", "Porto", "Ghent", "Turin"]
BOOKS = {
    "staff.xlsx": {"People": ("Name", "Office", "Days"), "Leave": ("Name", "Office", "Taken")},
    "stock.xlsx": {"Items": ("Item", "Depot", "Count"), "Orders": ("Item", "Depot", "Ordered")},
    "sales.xlsx": {"January": ("Name", "Region", "Sold"), "February": ("Name", "Region", "Sold")},
}
SHEETS = ["Summary", "Notes", "March", "Archive", "Draft", "Plan"]


class Spreadsheet(McpServer):
    writes = "create_|write_|rename_|copy_|delete_|clear_"

    def start(self, scratch, stack):
        from excel_mcp.config import Settings
        from excel_mcp.server import create_server

        self.live = scratch / "live"
        self.live.mkdir()
        self.connect(create_server(Settings(allowed_dirs=[self.live])), stack)
        logging.disable(logging.ERROR)

    def seed(self, e):
        for path, sheets in BOOKS.items():
            e("create_workbook", path=path, sheets=list(sheets))
            for sheet, header in sheets.items():
                e(
                    "write_range",
                    path=path,
                    sheet=sheet,
                    at="A1",
                    rows=[list(header), *(self.row(e, path) for _ in range(5))],
                )

    def save(self):
        shutil.copytree(self.live, self.live.with_name("initial"))

    def reset(self):
        shutil.rmtree(self.live)
        shutil.copytree(self.live.with_name("initial"), self.live, copy_function=shutil.copyfile)

    def row(self, e, path):
        return [e.choice(GOODS if path == "stock.xlsx" else NAMES), e.choice(CITIES), e.randint(1, 90)]

    def find_sheet(self, e):
        path = e.choice(list(BOOKS))
        if e.chance(0.5):
            return {"path": path, "sheet": e.choice(list(BOOKS[path]))}
        book = e.slip(0.15, "describe_workbook", {"path": path}, {"path": e.choice(["budget.xlsx", "rota.xlsx"])})
        return {"path": path, "sheet": e.choice(book["sheets"])["name"]}

    @errand(5)
    def edit(self, e):
        place, wrong = self.find_sheet(e), {"sheet": e.choice(["Sheet1", "Data", "Totals"])}
        if not (table := e.slip(0.15, "read_range", place, wrong)):
            return
        for _ in range(e.randint(1, 2)):
            row, roll = e.randint(2, 6), e.random()
            if roll < 0.45:
                e.slip(0.1, "write_range", place | {"at": f"C{row}", "rows": [[e.randint(1, 99)]]}, wrong)
            elif roll < 0.85:
                e("write_range", **place, at=f"A{len(table['values']) + 1}", rows=[self.row(e, place["path"])])
            else:
                e("delete_rows_or_columns", **place, axis="rows", start=row)
        e("read_range", **place, **e.maybe(0.3, range=f"A{row}:C{row}"))

    @errand(1)
    def search(self, e):
        path = e.choice(list(BOOKS))
        e("find_cells", path=path, query=e.choice(self.row(e, path)[:2]))

    @errand(3)
    def arrange(self, e):
        place = self.find_sheet(e)
        path, new = place["path"], {"new_name": e.choice(SHEETS)}
        taken = {"new_name": e.choice([name for name in BOOKS[path] if name != place["sheet"]])}
        tool = e.choice(["create_sheet", "create_sheet", "rename_sheet", "copy_sheet", "delete_sheet"])
        if tool == "delete_sheet":
            e.slip(0.2, tool, place, {"sheet": "Sheet1"})
        elif e.slip(0.2, tool, ({"path": path} if tool == "create_sheet" else place) | new, taken) and e.chance(0.5):
            if tool == "create_sheet":
                e("write_range", path=path, sheet=new["new_name"], at="A1", rows=[self.row(e, path), self.row(e, path)])
            e("read_range", path=path, sheet=new["new_name"])
            return
        e("describe_workbook", path=path)


if __name__ == "__main__":
    record(Spreadsheet())
