"""A lending library, its recordings, and written rules for it, so that most tests here need no learner."""

import copy
import json

from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.store.state import Base, State, TableSpec
from toolfarm.replay.trace import Call, Trace, text_result
from toolfarm.synth.learn.parse.layouts import learn_layouts
from toolfarm.synth.learn.trust import finish

NAMES = ["Ada", "Ben", "Cyd", "Dev", "Eli", "Fay", "Gus", "Hal", "Ivy", "Jo", "Kit", "Lou"]
ROWS = {
    "members": {
        f"M{100 + n}": {"id": f"M{100 + n}", "name": name, "postcode": f"P{7000 + n}", "credit": 10}
        for n, name in enumerate(NAMES)
    },
    "loans": {
        f"L{500 + n}": {"id": f"L{500 + n}", "member": f"M{100 + n % 12}", "status": "lost" if n >= 12 else "out"}
        for n in range(16)
    },
    "notes": {},
}
TABLES = {
    "members": TableSpec("members", ("id",)),
    "loans": TableSpec("loans", ("id",), references={"member": "members"}),
    "notes": TableSpec("notes", ("id",)),
    "reminders": TableSpec("reminders", ("_step",)),
}
RULES = {
    "get_member": "return answer(db.members[args.member_id])",
    "find_member": 'return answer({"id": select(db.members, "postcode", args.postcode)[0].id})',
    "get_loan": """
    if not exists(db.loans[args.loan_id]):
        return refuse({"error": "no such loan"}, layout=1)
    return answer(db.loans[args.loan_id])""",
    "list_loans": 'return answer(select(db.loans, "member", args.member_id))',
    "return_loan": """
    put(db.loans, {**db.loans[args.loan_id], "id": args.loan_id, "status": "back"})
    return answer({"done": True})""",
    "renew_loan": """
    if db.loans[args.loan_id].status != "out":
        return refuse({"error": "the loan is not out"}, layout=1)
    return answer({"done": True})""",
    "charge_member": """
    member = db.members[args.member_id]
    put(db.members, {**member, "credit": member.credit - args.amount})
    return answer(after.members[args.member_id])""",
    "add_note": """
    note = {"id": added("notes") + 1, "text": args.text}
    put(db.notes, note)
    return answer(note)""",
    "reset_account": "return miss('unknown')",
}


class Library:
    """The real service. It makes one episode's recording."""

    def __init__(self):
        self.rows, self.calls = copy.deepcopy(ROWS), []

    def call(self, tool, **arguments):
        value = getattr(self, tool)(**arguments)
        self.calls.append(Call(tool, arguments, text_result(json.dumps(value), is_error="error" in value), "library"))
        return self

    def get_member(self, member_id):
        return self.rows["members"][member_id]

    def find_member(self, name, postcode):
        [found] = [one for one in self.rows["members"].values() if (one["name"], one["postcode"]) == (name, postcode)]
        return {"id": found["id"]}

    def get_loan(self, loan_id):
        return self.rows["loans"].get(loan_id, {"error": "no such loan"})

    def list_loans(self, member_id):
        return [loan for loan in self.rows["loans"].values() if loan["member"] == member_id]

    def return_loan(self, loan_id):
        self.rows["loans"][loan_id]["status"] = "back"
        return {"done": True}

    def renew_loan(self, loan_id):
        return {"done": True} if self.rows["loans"][loan_id]["status"] == "out" else {"error": "the loan is not out"}

    def charge_member(self, member_id, amount):
        self.rows["members"][member_id]["credit"] -= amount
        return self.rows["members"][member_id]

    def add_note(self, text):
        number = len(self.rows["notes"]) + 1
        return self.rows["notes"].setdefault(str(number), {"id": number, "text": text})


def recordings(count=8):
    """Members M108 to M111, and their loans, are in none of them."""
    traces = []
    for n in range(count):
        member, loan = f"M{100 + n}", f"L{500 + n}"
        library = Library().call("find_member", name=NAMES[n], postcode=f"P{7000 + n}")
        library.call("get_loan", loan_id=f"L9{n}").call("renew_loan", loan_id=loan)
        library.call("renew_loan", loan_id=f"L{512 + n % 4}").call("return_loan", loan_id=loan)
        library.call("get_loan", loan_id=loan).call("list_loans", member_id=member).call("get_member", member_id=member)
        library.call("charge_member", member_id=member, amount=1 + n).call("get_member", member_id=member)
        traces.append(Trace(f"e{n}", library.call("add_note", text=f"note {n}").calls))
    return traces


def model_of(**rules):
    samples = [Call("t", {}, text_result('{"a": [1, 2]}')), Call("t", {}, text_result('{"a": [1, 2]}', is_error=True))]
    layouts = [layout for layout, _ in learn_layouts(samples)]
    text = "\n".join(f"def {name}(args):\n    {body.strip()}" for name, body in (RULES | rules).items())
    operations = {
        rule.operation: Operation(rule.operation, "library", rule.operation, layouts=layouts, rule=rule.statements)
        for rule in parse_rules(text, "rules", TABLES)
    }
    return Model(dict(TABLES), operations)


def finished(traces=None, **rules):
    """The model as a farm would load it."""
    model = model_of(**rules)
    finish(model, ROWS, recordings() if traces is None else traces, {})
    return Model.from_files(model.files())


class Session:
    def __init__(self, model, state=None):
        self.model, self.state = model, state or State(Base(model.tables, lambda table: ROWS.get(table, {})))

    def __call__(self, tool, **arguments):
        return self.model.answer(self.state, "library", tool, arguments)

    def fork(self):
        return Session(self.model, self.state.fork())
