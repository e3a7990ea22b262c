"""Read plans from text. They look like Python, as rules do, and like rules they are never executed as Python."""

from __future__ import annotations

import ast
import difflib
from collections.abc import Collection
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from toolfarm.environments.rules.functions import FUNCTIONS
from toolfarm.errors import PlanError

Helpers: TypeAlias = dict[str, ast.FunctionDef]

SEE = "The forms that a plan may use are in docs/plans.md."
DRAWS = 4
"""Tasks from one plan, unless its file or a count says otherwise."""
CALLERS = ("plant", "do", "read")
"""`do.cancel_order(...)` and the like call an operation."""
SETUP_FORMS = ("pick", "some", "shuffled", "edit", "add")
FORMS: tuple[str, ...] = (
    *SETUP_FORMS,
    "ask",
    "brief",
    "tell",
    "decline",
    "trap",
    "prose",
    "require",
    "at",
    "only",
    "least",
    "most",
)
FORMS += ("day", "spoken", "listed", "range", "hard", "offer", "best_subset", "best_assignment", "best_route")
_ALLOWED = (
    ast.Assign, ast.AugAssign, ast.For, ast.If, ast.Expr, ast.Pass, ast.Continue, ast.Break, ast.Return,
    ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp,
    ast.IfExp, ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.JoinedStr, ast.FormattedValue, ast.Call,
)  # fmt: skip
SIGNS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%", ast.Eq: "==", ast.NotEq: "!=",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.In: "in", ast.NotIn: "in",
}  # fmt: skip


@dataclass(frozen=True)
class Plan:
    """A function without arguments. What comes before its first `ask` sets the scene, and the rest solves the task."""

    name: str
    source: str
    """The file's name, for errors."""
    setup: list[ast.stmt]
    solution: list[ast.stmt]
    helpers: Helpers
    author: str | None = None
    draws: int = DRAWS

    def trap_names(self) -> list[str]:
        """Those that its solution names itself."""
        calls = [node for statement in self.solution for node in ast.walk(statement) if isinstance(node, ast.Call)]
        firsts = [call.args[0] for call in calls if ast.unparse(call.func) == "trap" and call.args]
        return list(dict.fromkeys(str(first.value) for first in firsts if isinstance(first, ast.Constant)))


def parse_plans(
    text: str, source: str, tables: Collection[str], operations: Collection[str], shared: Helpers | None = None
) -> list[Plan]:
    """The plans in a text. A function whose name starts with `_` is a helper, and is added to `shared` if given."""
    try:
        module = ast.parse(text)
    except SyntaxError as error:
        raise PlanError(f"{source}:{error.lineno or 1}:{error.offset or 1}: {error.msg}.", SEE) from None
    except (ValueError, RecursionError, MemoryError):
        raise PlanError(f"{source}: it is nested too deeply, or is not text.", SEE) from None
    for each in ast.walk(module):
        each.__dict__["source"] = source  # A helper may be in another file than the plan that calls it.
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    helpers = {} if shared is None else shared
    helpers |= {node.name: node for node in functions if node.name.startswith("_")}
    checker = _Checker(tables, operations, helpers)
    author: str | None = None
    draws = DRAWS
    for node in module.body:
        match node:
            case ast.FunctionDef():
                checker.function(node)
            case ast.Assign([ast.Name("author")], ast.Constant(str() as named)):
                author = named
            case ast.Assign([ast.Name("draws")], ast.Constant(int() as number)) if number > 0:
                draws = number
            case ast.Expr(ast.Constant(str())):
                pass
            case _:
                fail(node, 'a file holds only `def NAME():`, `author = "..."` and `draws = N`, from 1 up')
    plans = []
    for node in (node for node in functions if node.name not in helpers):
        first = next((at for at, statement in enumerate(node.body) if is_ask(statement)), None)
        if first is None or node.args.args:
            fail(node, "a plan takes no arguments, and has an `ask(...)` outside any `if` or `for`")
        plans.append(Plan(node.name, source, node.body[:first], node.body[first:], helpers, author, draws))
    return plans


def is_ask(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Name("ask"))):
            return True
    return False


def called_operation(node: ast.expr) -> tuple[str, str] | None:
    """Who calls which operation, in `do.NAME` or, for a name that Python would not take, `do["NAME"]`."""
    match node:
        case ast.Attribute(ast.Name(caller), name) | ast.Subscript(ast.Name(caller), ast.Constant(str() as name)):
            return (caller, name) if caller in CALLERS else None
    return None


def fail(node: ast.expr | ast.stmt, cause: str, hint: str = SEE) -> NoReturn:
    raise PlanError(f"{node.__dict__['source']}:{node.lineno}:{node.col_offset + 1}: {cause}.", hint)


@dataclass
class _Checker:
    tables: Collection[str]
    operations: Collection[str]
    helpers: Collection[str]

    def function(self, function: ast.FunctionDef) -> None:
        nodes = [node for statement in function.body for node in ast.walk(statement)]
        names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        names |= {"db", "absent", "today", *CALLERS, *(each.arg for each in function.args.args)}
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        for node in (node for node in nodes if isinstance(node, ast.expr | ast.stmt)):
            sign = node.op if isinstance(node, ast.BinOp | ast.AugAssign) else None
            signs = node.ops if isinstance(node, ast.Compare) else [sign] if sign else []
            is_stored_into = isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)
            if not isinstance(node, _ALLOWED) or is_stored_into or any(type(each) not in SIGNS for each in signs):
                fail(node, f"`{ast.unparse(node)[:60]}` is not a form of the plan language")
            match node:
                case ast.Attribute(ast.Name("db"), table) | ast.Subscript(ast.Name("db"), ast.Constant(table)):
                    self.known(node, "table", str(table), self.tables)
                case ast.Call(ast.Name(name)):
                    self.known(node, "function", name, [*FORMS, *self.helpers, *FUNCTIONS])
                case ast.Call(callee, arguments):
                    if (operation := called_operation(callee)) is None or arguments:
                        fail(node, "an operation is called as `do.NAME(argument=value, ...)`")
                    self.known(node, "operation", operation[1], self.operations)
                case ast.Name(name) if node not in called:
                    self.known(node, "variable", name, names)

    def known(self, node: ast.expr, what: str, name: str, choices: Collection[str]) -> None:
        if name not in choices:
            near = difflib.get_close_matches(name, list(choices), 3, 0.4)
            hint = f"Did you mean {' or '.join(near)}?" if near else SEE
            fail(node, f"there is no {what} named {name!r}", hint)
