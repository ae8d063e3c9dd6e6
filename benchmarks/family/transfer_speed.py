"""How long `learn --from` takes, beside learning the old model."""

import sets
from transfers import unloaded_ur10e, ur10e

from edgeelm.models.transfer import transfer


def main():
    logs = {"its payload log": ur10e("payload"), "other motion": ur10e("test")}
    old = unloaded_ur10e()
    transfer(old, [logs["other motion"][:1000]])  # loads the kernels
    sets.heading("UR10e", "CPU seconds")
    sets.row("`fit`", f"{sets.timed(unloaded_ur10e)[1]:.1f}")
    for name, log in logs.items():
        sets.row(f"`transfer` to {name}", f"{sets.timed(transfer, old, [log])[1]:.1f}")
