"""What every model has: named signals, and a file that it can be saved to."""

import importlib
import os
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from edgeelm.errors import InputError
from edgeelm.models.file import archive

Self = TypeVar("Self", bound="Model")

# A file names its kind, and only these are ever imported for it.
_MODULES = {
    "RLS": "online.rls",
    "OSELM": "online.oselm",
    "BELM": "belm.model",
    "ArmModel": "arm",
    "NARX": "narx.model",
    "ServoModel": "servo",
}

_SIZES = frozenset({"n_joints", "n_inputs", "n_outputs"})


class Signal(NamedTuple):
    """The name of an input or output, and its unit if known."""

    name: str
    unit: str = ""


def _signals(given: Sequence[str | Sequence[str]], count: int) -> tuple[Signal, ...]:
    signals = tuple(Signal(s) if isinstance(s, str) else Signal(*map(str, s)) for s in given)
    if len(signals) != count or len({signal.name for signal in signals}) != count:
        raise InputError(f"expected {count} different names, not {[s.name for s in signals]}")
    return signals


class Model:
    """Base of all models. Subclasses turn themselves into plain data and back."""

    inputs: tuple[Signal, ...]
    outputs: tuple[Signal, ...]

    def __setattr__(self, name: str, value: Any) -> None:
        # The kernels' buffers are sized by these, and are read without bounds checks.
        if name in _SIZES and vars(self).get(name, value) != value:
            raise AttributeError(f"{name} cannot be changed. Make a new {type(self).__name__}.")
        super().__setattr__(name, value)

    def label(
        self: Self, inputs: Sequence[str | Sequence[str]], outputs: Sequence[str | Sequence[str]]
    ) -> Self:
        """Name the signals, each as a name or a (name, unit) pair, for files and exports."""
        self.inputs, self.outputs = (
            _signals(inputs, len(self.inputs)),
            _signals(outputs, len(self.outputs)),
        )
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that is needed to resume bit for bit, replacing any old file atomically."""
        archive.write(path, self.snapshot())

    def snapshot(self) -> dict[str, Any]:
        """A quick copy as plain data, which `archive.write` saves from any thread."""
        kind = next(cls.__name__ for cls in type(self).__mro__ if cls.__name__ in _MODULES)
        return {"kind": kind, "inputs": self.inputs, "outputs": self.outputs, **self._dump()}

    def _dump(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore(self, content: dict[str, Any]) -> None:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        # Copies and pickles must not share the pointers that the kernels use.
        return rebuild, (self.snapshot(),)


def rebuild(content: dict[str, Any]) -> Any:
    """A model from its plain data."""
    module = importlib.import_module(f"edgeelm.models.{_MODULES[content['kind']]}")
    model = object.__new__(getattr(module, content["kind"]))
    model._restore(content)
    return model.label(content["inputs"], content["outputs"])


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model saved by this or any earlier release. Loading never runs code from the file.

    Raises:
        ModelFileError: The file is missing, damaged, foreign or from a newer release.
    """
    content = archive.read(path)
    try:
        return rebuild(content)
    except archive.DAMAGE as error:
        raise archive.damaged(path, error) from None
