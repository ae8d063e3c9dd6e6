"""The shift register of `edgeelm.kernels.narx.shift_register` as a graph.

It holds differences, and levels less the model's start, so that a state of zeros begins a run
and float32 does not swallow a small change of a large value.
"""

from typing import Any

import numpy as np

from edgeelm.kernels.network.forward_pass import LARGEST
from edgeelm.models.narx.model import NARX
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.graphs.builder import State, Tensor, join
from edgeelm_export.graphs.guards import judge, screen_state


def initial_state(model: NARX) -> dict[str, Any]:
    u, y = np.zeros(model.n_inputs), np.zeros(model.n_outputs)
    return {
        "inputs": np.tile(u, model.lags),
        "level": y,
        "changes": np.tile(y, model.lags - 1),
        "sound": 0,
        **screen_state("u", u, u, 0),
        **screen_state("y", y, y, 0),
    }


class ShiftRegisterGraph:
    """Takes one row. `measured` is NaN where the model is to run on its own prediction.

    Attributes:
        regressors: The network's inputs.
        change: What the network should have answered.
        sound: Whether this row and all its lags were measured.
    """

    def __init__(self, plan: Blueprint, state: State, u: Tensor, measured: Tensor) -> None:
        model = plan.model
        self._model, self._state = model, state
        n, lags, always = model.n_inputs, model.lags, state["sound"] > -1
        (start_u, self._start), widths = (np.split(row, [n]) for row in plan.lagged)
        first_u, first_y = state["u_passed"] < 0.5, state["y_passed"] < 0.5
        good_u = judge(state, "u", u, widths[0], always)
        self._good = judge(state, "y", measured, widths[1], always)
        self._first = first_y & self._good

        newest, past = good_u.choose(u - start_u, state["inputs"][:n]), state["inputs"]
        past = (first_u & good_u).choose(newest[np.tile(np.arange(n), lags)], past)
        inputs = join([newest, past])
        state.set("inputs", inputs[: n * lags])
        levels = [inputs + np.tile(start_u, lags + 1), state["level"] + self._start]
        self.regressors = join(levels + ([state["changes"]] if lags > 1 else []))
        self._measured = measured - self._start
        self.change = self._measured - state["level"]
        state.set("sound", (good_u & self._good).choose((state["sound"] + 1).at_most(lags + 1), 0))
        self.sound = state["sound"] > lags + 0.5

    def finish(self, change: Tensor) -> Tensor:
        """The prediction, given the network's answer."""
        state, model = self._state, self._model
        predicted = (state["level"] + change).clip(LARGEST / 2)
        state.set("level", self._good.choose(self._measured, predicted))
        if model.lags > 1:
            changes = join([self._good.choose(self.change, change), state["changes"]])
            kept = changes[: (model.lags - 1) * model.n_outputs]
            state.set("changes", self._first.choose(0, kept))
        return predicted + self._start
