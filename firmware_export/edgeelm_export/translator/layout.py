"""Where a model's Structs lie in C: what kernels write in one state, and the rest in flash.

The state nests as the Structs do, and holds no pointer, so it may be copied. Where one function
serves several Structs, it is passed a constant descriptor with their settings and their offsets.
"""

import ctypes
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, get_args, get_origin

import numpy as np

from edgeelm.kernels.runtime.structs import Doubles, Indices, Reals, Struct
from edgeelm_export import text
from edgeelm_export.translator import code as c
from edgeelm_export.translator.code import Handle, Need, Place, Pointer, Refusal

Path = tuple[str, ...]


def snake_case(cls: type) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__).lower()


def declared(struct: Any, field: str) -> Any:
    """A field's type: a number's, the empty Pointer or Handle. `struct` may be a class."""
    kind = struct.fields.get(field)
    if kind is int:
        return c.INT if not isinstance(struct, type) and field in struct.limits() else c.COUNT
    if kind in (bool, float):
        return c.BOOL if kind is bool else c.REAL
    if kind in (Doubles, Reals, Indices):
        return Pointer(c.INDEX_ELEMENT if kind is Indices else c.REAL, c.ROM, frozenset())
    if get_origin(kind) is list:
        return Handle(get_args(kind)[0], frozenset(), frozenset())
    if isinstance(kind, type) and issubclass(kind, Struct):
        return Handle(kind, frozenset())
    raise Refusal(f"`{field}` is no field of a kind that boards have")


class StateLayout:
    """The Structs under `root`. `homes` moves arrays to other places in the state."""

    def __init__(self, root: Struct, real: str, homes: Mapping[Place, Path]) -> None:
        self.real, self.homes = real, homes
        self.paths: dict[Struct, Path] = {root: ()}
        self.instances: dict[type, list[Struct]] = defaultdict(list, {type(root): [root]})
        self._visit(root)

    def _visit(self, struct: Struct) -> None:
        for field in struct.fields:
            value = vars(struct).get(field)
            items = {f"{field}_{i}": x for i, x in enumerate(value)} if type(value) is list else {}
            for name, item in ({field: value} if isinstance(value, Struct) else items).items():
                if item not in self.paths:
                    self.paths[item] = (*self.paths[struct], text.identifier(name))
                    self.instances[type(item)].append(item)
                    self._visit(item)
                elif items:
                    raise Refusal(f"the items of `{field}` are also held elsewhere")

    def path(self, place: Place) -> Path:
        return self.homes.get(place) or (*self.paths[place[0]], text.identifier(place[1]))

    def table_name(self, place: Place) -> str:
        return "_".join(part.rstrip("_") for part in self.path(place)).upper() + "_TABLE"

    def descriptor(self, struct: Struct) -> str:
        return f"&{snake_case(type(struct)).upper()}S[{self.instances[type(struct)].index(struct)}]"

    def spelled(self, kind: Any) -> str:
        """A type, ready to have a name appended."""
        if isinstance(kind, Pointer):
            return f"{kind.space}{kind.element} *"
        if isinstance(kind, Handle):
            return f"ROM struct {snake_case(kind.cls)} *"
        if isinstance(kind, tuple):
            names = ["_".join(self.spelled(part).replace("*", " p").split()) for part in kind]
            return f"{names[0]}_x{len(kind)} " if len(set(names)) == 1 else "_".join(names) + "_t "
        return f"{kind} "

    def is_array(self, kind: tuple[Any, ...]) -> bool:
        """Whether a tuple's items are all of one C type."""
        return len(set(map(self.spelled, kind))) == 1

    def _array(self, place: Place) -> tuple[np.ndarray, str]:
        array, element = getattr(*place), declared(*place).element
        if not array.flags.c_contiguous:
            raise Refusal(f"{'.'.join(self.path(place))} is not laid out for one lane")
        if element != c.REAL and np.abs(array).max(initial=0) >= 2**15:
            raise Refusal("there are over 32,767 inputs and units; export it to ONNX")
        return array.ravel() if array.size else np.zeros(1), element.replace(c.REAL, self.real)

    def _places(self, needs: set[Need], kind: str) -> list[Place]:
        every = [*self.homes, *((s, field) for s in self.paths for field in s.fields)]
        return [place for place in dict.fromkeys(every) if (kind, place) in needs]

    def members(self, needs: set[Need]) -> dict[str, Any]:
        """The state as a tree, whose leaves are a C type and a length or None."""
        tree: dict[str, Any] = {}
        spans = []
        for place in self._places(needs, "state"):
            *parents, name = self.path(place)
            node, kind = tree, declared(*place)
            for parent in parents:
                node = node.setdefault(parent, {})
            if isinstance(kind, Pointer):
                array, element = self._array(place)
                node[name] = element, len(array)
                spans += [(array.ctypes.data, array.nbytes, name)] * bool(getattr(*place).size)
            elif (
                kind == c.COUNT and not self.paths[place[0]]
            ):  # the caller's, who may print it on an Arduino
                node[name] = "uint32_t", None
            else:
                node[name] = kind.replace(c.REAL, self.real), None
        spans.sort()
        for (start, size, name), (following, _, other) in pairwise(spans):
            if start + size > following:
                raise Refusal(f"the fields `{name}` and `{other}` share memory")
        return tree

    def tables(self, needs: set[Need]) -> Iterator[tuple[str, str, np.ndarray]]:
        """The name, element type and values of each constant array, and of each one's start."""
        for kind in "table", "state":
            for place in self._places(needs, kind):
                if isinstance(declared(*place), Pointer):
                    array, element = self._array(place)
                    array = np.trim_zeros(array, "b") if kind == "state" else array
                    if len(array) and (kind == "state" or ("state", place) not in needs):
                        yield self.table_name(place), element, array

    def starts(self, needs: set[Need]) -> Iterator[str]:
        """The statements that turn a state of zeros into the model as it is."""
        for place in self._places(needs, "state"):
            value, target = getattr(*place), "model->" + ".".join(self.path(place))
            if isinstance(value, np.ndarray) and value.any():
                yield f"FILL({target}, {self.table_name(place)});"
            elif not isinstance(value, np.ndarray) and value:
                yield f"{target} = {text.literal(value, self.real)};"

    def descriptors(self, needs: set[Need]) -> Iterator[tuple[type, list[str], list[list[str]]]]:
        """Each class that is passed around, after those it holds: its members, and their values."""
        done: set[type] = set()

        def describe(cls: type[Struct]) -> Iterator[Any]:
            if cls in done or ("descriptors", cls) not in needs:
                return
            done.add(cls)
            columns = {}
            for field in cls.fields:
                name, structs = text.identifier(field), self.instances[cls]
                if ("offset", cls, field) in needs:
                    columns[f"size_t {field}_at"] = [
                        self._offset((s, field), needs) for s in structs
                    ]
                if ("setting", cls, field) in needs:
                    if isinstance(kind := declared(cls, field), Handle):
                        yield from describe(kind.cls)
                    spelled = self.spelled(self.setting_type(cls, field))
                    columns[spelled + name] = [self._setting((s, field), needs) for s in structs]
            yield cls, list(columns), [list(row) for row in zip(*columns.values(), strict=True)]

        for cls in list(self.instances):
            yield from describe(cls)

    def setting_type(self, cls: type[Struct], field: str) -> Any:
        kind = declared(cls, field)
        small = kind == c.COUNT and all(abs(getattr(s, field)) < 2**31 for s in self.instances[cls])
        return c.INT if small else kind

    def _offset(self, place: Place, needs: set[Need]) -> str:
        return (
            f"offsetof(state, {'.'.join(self.path(place))})" if ("state", place) in needs else "0"
        )

    def _setting(self, place: Place, needs: set[Need]) -> str:
        value = getattr(*place, None)
        if isinstance(value, Struct | list) and value:
            return self.descriptor(value[0] if isinstance(value, list) else value)
        if isinstance(value, int | float):
            return text.literal(value, self.real)
        return self.table_name(place) if ("table", place) in needs else "0"


def c_members(tree: Mapping[str, Any], remarks: Mapping[str, str] | None = None) -> str:
    """`StateLayout.members` as the inside of a C struct."""
    lines = []
    for name, member in tree.items():
        if isinstance(member, dict):
            lines.append(f"struct {{\n{c_members(member)}\n}} {name};")
        else:
            remark = f" /**< {remarks[name]} */" if remarks and name in remarks else ""
            lines.append(f"{member[0]} {name}{f'[{member[1]}]' * bool(member[1])};{remark}")
    return textwrap.indent("\n".join(lines), "    ")


def c_struct(tree: Mapping[str, Any], avr: bool = False) -> Any:
    """`StateLayout.members` as a ctypes Structure, for a 32-bit or 64-bit processor or an AVR."""
    names = {"int": "int16" if avr else "int32", "double": "float" if avr else "double"}
    fields = []
    for name, member in tree.items():
        if isinstance(member, dict):
            fields.append((name, c_struct(member, avr)))
        else:
            element = getattr(ctypes, "c_" + names.get(member[0], member[0].removesuffix("_t")))
            fields.append((name, element * member[1] if member[1] else element))
    packing = {"_pack_": 1, "_layout_": "ms"} if avr else {}
    return type("State", (ctypes.Structure,), {**packing, "_fields_": fields})
