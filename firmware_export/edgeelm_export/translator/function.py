"""Translate one function's statements. One whose result nothing reads is left out."""

import ast
import builtins
import functools
import inspect
import io
import textwrap
import tokenize
from collections import defaultdict
from typing import Any

from edgeelm.kernels.runtime import simd
from edgeelm_export import text
from edgeelm_export.translator import code as c
from edgeelm_export.translator.calls import Calls
from edgeelm_export.translator.code import Code, Handle, Need, Pointer, Refusal


class Untranslatable(Exception):
    """A `Refusal` that has been given its place."""


@functools.cache
def _parsed(function: Any) -> tuple[Any, dict[int, str], int]:
    """The tree, the comments by line, and the first line's number in its file."""
    lines, first = inspect.getsourcelines(function)
    source = textwrap.dedent("".join(lines))
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = {t.start[0]: t.string[1:].strip() for t in tokens if t.type == tokenize.COMMENT}
    return ast.parse(source).body[0], comments, first


@functools.lru_cache(4096)
def _assigned(*nodes: ast.AST) -> set[str]:
    names = (n for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _indented(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]


class Function(Calls):
    """A Python function, for one choice of which pointers are to flash."""

    def __init__(self, program: Any, function: Any) -> None:
        self.program, self.function = program, function
        self.tree, self._comments, self._first_line = _parsed(function)
        self.scope = {**vars(builtins), **function.__globals__}
        self.module = function.__module__.rpartition(".")[2]
        self.parameters = [argument.arg for argument in self.tree.args.args]
        self.locals = {*self.parameters, *_assigned(self.tree)}
        self.doc = ast.get_docstring(self.tree)
        self._temporaries: dict[Any, str] = {}
        self.unrolled = {}

    def translate(self) -> None:
        """Fill `lines` and `needs`, by what is known of the program so far."""
        self.needs: set[Need] = set()
        self.spent, self._unsaid, self._line = set(), dict(self._comments), 1
        self.lines = self._block(self.tree.body[bool(self.doc) :])
        if self.lines[-1:] == ["return;"]:
            self.lines.pop()

    def is_live(self, name: str) -> bool:
        return bool(self.program.recall(("live", self, name)))

    def passed(self) -> list[str]:
        """The parameters that C passes. A constant is set inside instead."""
        live = [name for name in self.parameters if self.is_live(name)]
        return [name for name in live if self.program.recall(("local", self, name))[1] is None]

    def _emit(self, code: Code) -> str:
        for need in code.needs - self.needs:
            if need[0] == "refusal":
                need = "refusal", self._located(need[1])
            self.needs.add(need)
            self.program.meet(self, need)
        return code.text

    def _located(self, problem: str) -> str:
        return f"{inspect.getfile(self.function)}:{self._first_line + self._line - 1}: {problem}"

    def _block(self, statements: list[Any]) -> list[str]:
        lines: list[str] = []
        for node in statements:
            self._line, last = (
                node.lineno,
                node.lineno if hasattr(node, "body") else node.end_lineno,
            )
            said = [self._unsaid.pop(n) for n in sorted(self._unsaid) if n <= last]
            try:
                if not hasattr(self, method := f"do_{type(node).__name__}"):
                    raise Refusal(f"`{ast.unparse(node).splitlines()[0]}` is outside the subset")
                made = getattr(self, method)(node)
            except Refusal as refusal:
                raise Untranslatable(self._located(str(refusal))) from None
            self._unsaid = {n: said for n, said in self._unsaid.items() if n > node.end_lineno}
            lines += [f"/* {text.prose(comment)} */" for comment in said if made] + made
            if made and made[-1].startswith(("return ", "return;", "continue;", "break;")):
                break
        return lines

    def _effects(self, code: Code) -> list[str]:
        """Evaluate an expression whose value is not used."""
        if c.WRITES not in code.needs:
            return []
        return [f"(void){self._emit(code._replace(text=code.within(c.UNARY)))};"]

    def _statement(self, node: Any) -> list[str]:
        called = self.global_object(node.func) if isinstance(node, ast.Call) else None
        if called is simd.store or called is simd.store_doubles:
            array, index, value = map(self.value, node.args)
            return self._store(array, index, value)
        if hasattr(called, "py_func") and not node.keywords:
            arguments = list(map(self.value, node.args))
            call = self.program.call(self, called.py_func, arguments, used=False)  # type: ignore[union-attr]
            return [self._emit(call) + ";"] if c.WRITES in call.needs else []
        return self._effects(self.value(node))

    def do_Expr(self, node: ast.Expr) -> list[str]:
        return self._statement(node.value)

    def do_Pass(self, node: ast.Pass) -> list[str]:
        return []

    def do_Continue(self, node: ast.Continue) -> list[str]:
        return ["continue;"]

    def do_Break(self, node: ast.Break) -> list[str]:
        return ["break;"]

    def do_Return(self, node: ast.Return) -> list[str]:
        if node.value is None or getattr(node.value, "value", 0) is None:
            return ["return;"]
        if getattr(self.tree.returns, "value", 0) is None:
            return [*self._statement(node.value), "return;"]
        value = self.value(node.value)
        kind = self.program.assign(self, "return", value)
        if not self.is_live("return"):
            return [*self._statement(node.value), "return;"]
        return [f"return {self._emit(self.converted(value, kind))};"]

    def do_If(self, node: ast.If) -> list[str]:
        test = self.condition(node.test)
        if (outcome := test.outcome if test.value is None else test.value) is not None:
            return self._effects(test) + self._block(node.body if outcome else node.orelse)
        before = set(self.spent)
        body = self._block(node.body)
        after, self.spent = self.spent, before
        other = self._block(node.orelse)
        self.spent |= after
        self._line = node.lineno
        if not body and not other:
            return self._effects(test)
        if not body:
            test, body, other = test._replace(text="!" + test.within(c.ATOM)), other, []
        lines = [f"if ({self._emit(test)}) {{", *_indented(body)]
        outer = [line for line in other[1:-1] if not line.startswith((" ", "} else"))]
        if other and other[0].startswith("if (") and not outer and other[-1] == "}":
            return [*lines, "} else " + other[0], *other[1:]]
        return [*lines, *(["} else {", *_indented(other)] if other else []), "}"]

    def do_While(self, node: ast.While) -> list[str]:
        test = self.condition(node.test)
        if node.orelse:
            raise Refusal("a loop with `else` is outside the subset")
        body = [] if test.value is False else self._block(node.body)
        if not body and c.WRITES not in test.needs:
            return []
        return [f"while ({self._emit(test)}) {{", *_indented(body), "}"]

    def _calls_for_each(self, loop: Any) -> bool:
        """Whether a loop only hands each Struct of a list to a routine."""
        call = loop.body[0].value if isinstance(loop.body[0], ast.Expr) else None
        first = next(iter(getattr(call, "args", ())), None)
        if not (self.program.specialises and len(loop.body) == 1 and hasattr(first, "slice")):
            return False
        return isinstance(self.value(first.value).type, Handle)  # type: ignore[union-attr]

    def do_For(self, node: Any) -> list[str]:
        called = self.global_object(node.iter.func) if isinstance(node.iter, ast.Call) else None
        index, lines, items = node.target, list[str](), None
        if called is range:
            limits = [self.value(argument) for argument in node.iter.args]
        else:
            source = node.iter.args[0] if called is enumerate else node.iter
            items = self.value(source)
            if not isinstance(items.type, tuple):
                raise Refusal("a loop goes over a range or a tuple")
            if self.global_object(source) is None:
                lines, items = self._held(items, source)
            own = ast.Name(self._temporary(node)), node.target
            index, item = node.target.elts if called is enumerate else own
            limits = [self.constant(len(items.type))]
        limits = [self.constant(0)] * (len(limits) == 1) + limits + [self.constant(1)]
        (start, stop, step), changed = limits[:3], _assigned(node.target, *node.body)
        if node.orelse or not step.value or index.id in _assigned(*node.body):
            raise Refusal("a loop needs a constant step, no `else`, and its variable left alone")
        kind = c.widest(start.type, stop.type, c.INT)
        if kind == c.REAL:
            raise Refusal("a range takes integers")
        turns = (
            None
            if None in (start.value, stop.value)
            else len(range(*(x.value for x in limits[:3])))
        )
        if turns == 0:
            return []
        if turns and self._calls_for_each(node):
            for k in range(*(x.value for x in limits[:3])):
                self.unrolled[index.id] = k
                lines += self._block(node.body)
            del self.unrolled[index.id]
            self.spent.add(index.id)
            return lines
        self.spent.discard(index.id)
        self.program.assign(
            self, index.id, Code("", kind, value=start.value if turns == 1 else None)
        )
        i = self.variable(index.id)
        body = [] if items is None else self._assign(item, self.item(items, i, source))
        body += self._block(node.body)
        self.spent.add(index.id)
        self._line = node.lineno
        if not body:
            return lines + self._effects(start) + self._effects(stop)
        varies = {c.READS, c.WRITES, *(("local", name) for name in changed)}
        if stop.needs & varies:  # Python reads the bound once
            name = self._temporary(node.iter)
            self._emit(Code("", kind).needing(("local", name)))
            more, stop = self._held(stop, node.iter)
            lines += more
        advance = f"{i.text}++" if step.value == 1 else f"{i.text} += {self._emit(step)}"
        test = f"{i.text} {'<' if step.value > 0 else '>'} {stop.within(c.SUM)}"
        self._emit(stop)
        head = f"for ({self._emit(i)} = {self._emit(start)}; {test}; {advance}) {{"
        return [*lines, head, *_indented(body), "}"]

    def do_AugAssign(self, node: ast.AugAssign) -> list[str]:
        old, change = self.value(node.target), self.value(node.value)
        new = self.binary(type(node.op), old, change)
        sign = new.text.removeprefix(old.text + " ").partition(" ")[0]
        short = {f"{old.text} = {new.text};": f"{old.text} {sign}= {change.text};"}
        lines = self._assign(node.target, new)
        return [short.get(line, line) for line in lines] if sign in (*"+-*/&|",) else lines

    def do_Assign(self, node: ast.Assign) -> list[str]:
        value, lines = self.value(node.value), list[str]()
        if len(node.targets) > 1 and value.value is None:
            lines, value = self._held(value, node)
        return lines + [line for target in node.targets for line in self._assign(target, value)]

    def _temporary(self, key: Any) -> str:
        return self._temporaries.setdefault(key, f"held{len(self._temporaries) + 1}")

    def _held(self, value: Code, key: Any) -> tuple[list[str], Code]:
        name = self._temporary(key)
        return self._assign(ast.Name(name), value), self.variable(name)

    def _assign(self, target: ast.expr, value: Code) -> list[str]:
        if isinstance(target, ast.Name):
            kind = self.program.assign(self, target.id, value)
            self.spent.discard(target.id)
            if not self.is_live(target.id):
                return self._effects(value)
            name = self._emit(self.variable(target.id))
            return [f"{name} = {self._emit(self.converted(value, kind))};"]
        if isinstance(target, ast.Subscript):
            return self._store(self.value(target.value), self.value(target.slice), value)
        if isinstance(target, ast.Attribute):
            owner = self.value(target.value)
            if self.field(owner, target.attr).type not in c.NUMBERS:
                raise Refusal("only a number can be stored in a field")
            places = [(struct, target.attr) for struct in owner.type.members]
            self.program.note_written(places)
            field = self.field(owner, target.attr)
            return self._write(field, places, c.truth(value) if field.type == c.BOOL else value)
        if not isinstance(target, ast.Tuple) or len(target.elts) != len(value.type):
            raise Refusal(f"`{ast.unparse(target)}` cannot be assigned this")
        lines: list[str] = []
        if not value.parts and not value.text.isidentifier():
            lines, value = self._held(value, target)
        parts = [self.item(value, self.constant(i)) for i in range(len(target.elts))]
        changed: set[Need] = {c.WRITES}
        for i, each in enumerate(target.elts):  # as in `a, b = b, a`
            if parts[i].needs & changed or c.WRITES in value.needs:
                more, parts[i] = self._held(parts[i], each)
                lines += more
            changed |= {("local", each.id)} if isinstance(each, ast.Name) else {c.READS}
            changed |= {("local", name) for name in _assigned(each)}
        return lines + [x for made in map(self._assign, target.elts, parts) for x in made]

    def _store(self, array: Code, index: Code, value: Code) -> list[str]:
        kind = array.type
        if not isinstance(kind, Pointer) or kind.space == c.GIVEN or kind.element != c.REAL:
            raise Refusal("only an array of floats that is no input can be written")
        self.program.note_written(kind.origins)
        if c.WRITES in value.needs and c.READS in array.needs | index.needs:
            raise Refusal("C gives no order to a call that writes and the index of its result")
        return self._write(self.item(array, index), kind.origins, value)

    def _write(self, target: Code, places: Any, value: Code) -> list[str]:
        if not any(place is None or self.program.recall(("read", place)) for place in places):
            return self._effects(value)
        own = {("read", place) for place in places}
        self._emit(target._replace(needs=target.needs - own | {c.WRITES}))
        return [f"{target.text} = {self._emit(value)};"]

    def declarations(self) -> list[str]:
        """Of the local variables in use, which include constant parameters."""
        lines, groups = [], defaultdict(list)
        passed, spelled = self.passed(), self.program.layout.spelled
        for name in sorted(n[1] for n in self.needs if n[0] == "local" and n != c.STATE):
            kind, value = self.program.recall(("local", self, name))
            if name in self.parameters and name not in passed:
                literal = text.literal(value, self.program.real)
                lines.append(f"{spelled(kind)}{text.identifier(name)} = {literal};")
            elif name not in passed:
                star = "*" * isinstance(kind, Pointer | Handle)
                groups[spelled(kind).rstrip("*")].append(star + text.identifier(name))
        return lines + [f"{kind}{', '.join(names)};" for kind, names in groups.items()]
