"""Translate everything that some entry points reach, until what is known of it settles.

This is sparse conditional constant propagation (Wegman and Zadeck 1991), across functions and
fields. It starts from the belief that nothing is written, read or varies. Translating a function
adds facts, and each new fact has the functions that relied on the old one translated again. So a
field that no kernel writes is a constant, a branch on it folds, and what is never read is left out.
"""

import inspect
import re
import typing
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import numpy as np

from edgeelm.errors import ExportError
from edgeelm.kernels.runtime.compiler import collector_paused
from edgeelm.kernels.runtime.structs import Doubles, Struct
from edgeelm_export import text
from edgeelm_export.translator import code as c
from edgeelm_export.translator.calls import Calls
from edgeelm_export.translator.code import Code, Handle, Need, Place, Pointer, Refusal, widest
from edgeelm_export.translator.function import Function, Untranslatable
from edgeelm_export.translator.layout import Path, StateLayout, snake_case

Given = Annotated[np.ndarray, "an input of the caller's, which is not written"]
_CALLER = frozenset([None])
_ARGUMENTS = {bool: c.BOOL, int: c.INT, float: c.REAL}
_ARGUMENTS |= {Given: Pointer(c.REAL, c.GIVEN, _CALLER), Doubles: Pointer(c.REAL, c.RAM, _CALLER)}  # type: ignore[dict-item]


class Program:
    """C for functions whose first argument is `root`, which was built under `one_lane`.

    Args:
        entries: The public functions, by their names in C.
        real: "float" or "double".
        public: Fields that the caller may read and write.
        homes: Other places in the state for some of them.
        replaced: Routines, and what others call in their place; None leaves their calls out.
        absent: Names of the entries' parameters that this model never reads.
        specialises: Spend flash on a routine for each Struct that it serves, with constant sizes.

    Raises:
        ExportError: Something has no faithful translation. It names the file and the line.
    """

    @collector_paused()
    def __init__(
        self,
        root: Struct,
        entries: Mapping[str, Callable[..., Any]],
        real: str = "float",
        *,
        public: Iterable[Place] = (),
        homes: Mapping[Place, Path] | None = None,
        replaced: Mapping[Any, Any] | None = None,
        absent: Iterable[str] = (),
        specialises: bool = True,
    ) -> None:
        self.real, self.specialises = real, specialises
        self._replaced = {routine.py_func: other for routine, other in (replaced or {}).items()}
        self._absent = set(absent)
        self._facts: dict[Any, Any] = {}
        self._readers: dict[Any, dict[Function, None]] = defaultdict(dict)
        self._stale: dict[Function, None] = {}
        self._active: list[Function] = []
        self._functions: dict[Any, Function] = {}
        self._names: dict[str, Any] = dict.fromkeys(entries)
        self.needs: set[Need] = {("state", place) for place in public}
        self._facts |= {
            (kind, need[1]): True for need in self.needs for kind in ("read", "written")
        }
        try:
            self.layout = StateLayout(root, real, homes or {})
            self.entries = {name: self._enter(root, function) for name, function in entries.items()}
            while self._stale:
                self._translate(next(iter(self._stale)))
            self._order: dict[Function, None] = {}
            for function in self.entries.values():
                self._collect(function)
            for problem in sorted(need[1] for need in self.needs if need[0] == "refusal"):
                raise Untranslatable(problem)
            self.members = self.layout.members(self.needs)
        except (Untranslatable, Refusal) as error:
            raise ExportError(f"This model cannot be translated to C: {error}.") from None

    def recall(self, key: Any) -> Any:
        if self._active:
            self._readers[key][self._active[-1]] = None
        return self._facts.get(key)

    def _learn(self, key: Any, fact: Any = True) -> None:
        if self._facts.get(key) != fact:
            self._facts[key] = fact
            self._stale |= self._readers.pop(key, {})

    def note_written(self, places: Iterable[Place | None]) -> None:
        for place in places:
            self._learn(("written", place))

    def meet(self, function: Function, need: Need) -> None:
        """Note what a line that `function` has emitted needs."""
        if need[0] in ("local", "result"):
            self._learn(
                ("live", function, need[1]) if need[0] == "local" else ("live", need[1], "return")
            )
        elif need[0] == "read":
            self._learn(need)
        elif need in (c.READS, c.WRITES):
            self._learn((need, function))

    def unified(self, a: Any, b: Any) -> Any:
        """An AVR has no pointer to both flash and RAM, so arrays that share one move to RAM."""
        kind = widest(a, b)
        if isinstance(kind, tuple):
            return tuple(map(self.unified, a, b))
        if isinstance(kind, Pointer) and a.space != b.space:
            self.note_written(kind.origins)
        return kind

    def assign(self, function: Function, name: str, code: Code) -> Any:
        """Note one more value of a variable, a parameter or "return". Returns its type."""
        key = "local", function, name
        kind, value = self._facts.get(key, (code.type, code.value))
        kind = kind if c.VOID != kind == code.type else self.unified(kind, code.type)
        self._learn(key, (kind, value if value == code.value else None))
        return self.recall(key)[0]

    def unique(self, name: str, meaning: Any) -> str:
        """The name, numbered if it already means something else."""
        name = re.sub(r"[\W_]+", "_", name)
        for number in range(1, 99):
            candidate = name if number == 1 else f"{name}_{number}"
            if self._names.setdefault(candidate, meaning) == meaning:
                return candidate
        raise Refusal(f"too many things are called {name}")

    def _enter(self, root: Struct, source: Any) -> Function:
        kinds = list(typing.get_type_hints(source, include_extras=True).values())[1:-1]
        kinds = [typing.get_args(k)[0] if type(None) in typing.get_args(k) else k for k in kinds]
        arguments = [Handle(type(root), frozenset([root])), *(_ARGUMENTS[kind] for kind in kinds)]
        function = self._function(source, [Code("", kind) for kind in arguments])
        self._learn(("live", function, "return"))
        return function

    def _function(self, source: Any, arguments: list[Code]) -> Function:
        tell = "members" if self.specialises else "cls"
        key = source, *(getattr(x.type, "space", getattr(x.type, tell, 0)) for x in arguments)
        function = self._functions.get(key) or Function(self, source)
        if function in self._active or len(arguments) != len(function.parameters):
            raise Refusal("a routine takes all its arguments in order, and does not call itself")
        for name, argument in zip(function.parameters, arguments, strict=True):
            is_float = source.__annotations__.get(name) is float
            self.assign(function, name, function.real(argument) if is_float else argument)
        if key not in self._functions:
            self._functions[key] = function
            self._translate(function)
        return function

    def _translate(self, function: Function) -> None:
        self._stale.pop(function, None)
        self._active.append(function)
        function.translate()
        self._active.pop()

    def _name(self, function: Function) -> str:
        """A mark for now: only the functions that are left in the end are named."""
        return f"@{list(self._functions.values()).index(function)}@"

    def call(self, caller: Calls, source: Any, arguments: list[Code], used: bool = True) -> Code:
        other = self._replaced.get(source, source)
        if (source := source if other is self._active[-1].function else other) is None:
            return Code("", c.VOID)
        function = self._function(source, arguments)
        passed, given = function.passed(), dict(zip(function.parameters, arguments, strict=True))
        if any(c.WRITES in given[name].needs for name in given if name not in passed):
            passed = [n for n in given if n in passed or c.WRITES in given[n].needs]
            for name in passed:
                self._learn(("live", function, name))
        kinds = [self.recall(("local", function, name))[0] for name in passed]
        operands = [caller.converted(given[n], kind) for n, kind in zip(passed, kinds, strict=True)]
        operands[:0] = [Code("model", c.VOID).needing(c.STATE)] * function.is_live(c.STATE[1])
        kind, value = self.recall(("local", function, "return")) or (c.VOID, None)
        effects = [need for need in (c.READS, c.WRITES) if self.recall((need, function))]
        code = caller.call(self._name(function), kind, *operands)
        if value is not None and c.WRITES not in {*effects, *code.needs}:
            return caller.constant(value)
        return code.needing(("call", function), *effects, *[("result", function)] * used)

    def _collect(self, function: Function) -> None:
        if function not in self._order:
            callees = {need[1] for need in function.needs if need[0] == "call"}
            for callee in self._functions.values():
                if callee in callees:
                    self._collect(callee)
            self._order[function] = None
            self.needs |= function.needs

    def _public_parameters(self, entry: Function) -> list[str]:
        return [name for name in entry.parameters[1:] if name not in self._absent]

    def signature(self, function: Function, name: str) -> str:
        """Of an entry, with all its parameters; or of a routine, with those that it needs."""
        public, spelled = function in self.entries.values(), self.layout.spelled
        names = self._public_parameters(function) if public else function.passed()
        parts = [spelled(self._facts["local", function, n][0]) + text.identifier(n) for n in names]
        parts[:0] = ["state *model"] * (public or function.is_live(c.STATE[1]))
        result = function.is_live("return") and self._facts.get(("local", function, "return"))
        return f"{spelled(result[0] if result else c.VOID)}{name}({', '.join(parts) or 'void'})"

    def _definition(self, function: Function, name: str) -> str:
        public, lines = function in self.entries.values(), function.declarations() + function.lines
        if public:
            names = self._public_parameters(function)
            lines[:0] = [f"(void){name};" for name in names if not function.is_live(name)]
            lines[:0] = ["(void)model;"] * (not function.is_live(c.STATE[1]))
        inline = "forceinline=True" in inspect.getsource(function.function).partition("def ")[0]
        static = "static " * (not public or name.startswith("private_"))
        head = "INLINE " if inline else f"IEEE {static}"
        doc = [text.block_comment(function.doc)] if function.doc and not public else []
        lines = [head + self.signature(function, name), "{", *("    " + x for x in lines), "}"]
        return "\n".join(doc + [text.folded(line) for line in lines])

    def _tuple(self, kind: tuple[Any, ...], made: dict[str, str]) -> None:
        name, types = self.layout.spelled(kind).strip(), list(map(self.layout.spelled, kind))
        for part in kind:
            if isinstance(part, tuple):
                self._tuple(part, made)
        parts = [f"{spelled}at{i}" for i, spelled in enumerate(types)]
        values = ", ".join(f"at{i}" for i in range(len(kind)))
        alike = self.layout.is_array(kind)
        members = f"{types[0]}at[{len(kind)}]" if alike else "; ".join(parts)
        made[name] = (
            f"typedef struct {{ {members}; }} {name};\n"
            f"INLINE {name} make_{name}({', '.join(parts)})\n"
            f"{{\n    {name} made = {{{'{' * alike}{values}{'}' * alike}}};\n    return made;\n}}"
        )

    def parts(self) -> dict[str, Any]:
        """What the templates put together."""
        names = {function: name for name, function in self.entries.items()}
        for function in self._order:
            own = f"{function.module}_{function.function.__name__}"
            names[function] = names.get(function) or self.unique(own, function)
        numbered = list(self._functions.values())
        functions = []
        for function in self._order:
            function.lines = [
                re.sub(r"@(\d+)@", lambda m: names[numbered[int(m[1])]], x) for x in function.lines
            ]
            functions.append(self._definition(function, names[function]))
        by_kind, tuples = defaultdict(list), dict[str, str]()
        for kind, *rest in self.needs:
            by_kind[kind].append(rest)
        for (kind,) in sorted(by_kind["tuple"], key=lambda x: self.layout.spelled(x[0])):
            self._tuple(kind, tuples)
        descriptors = self.layout.descriptors(self.needs)
        return {
            "macros": sorted(by_kind["macro"]),
            "constants": sorted(by_kind["constants"]),
            "tuples": list(tuples.values()),
            "tables": list(self.layout.tables(self.needs)),
            "descriptors": [(snake_case(cls), *rest) for cls, *rest in descriptors],
            "starts": list(self.layout.starts(self.needs)),
            "functions": functions,
        }
