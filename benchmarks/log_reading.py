"""Time and peak memory of reading a seven-joint log: `python benchmarks/log_reading.py [FORMAT..]`.

Each reading runs in a fresh process, imports included. Linux only; needs the extra `ros`.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

JOINTS = [f"joint_{number + 1}" for number in range(7)]
FIELDS = "position", "velocity", "effort"
OURS = "from edgeelm.logs import read_joints as read"
PEERS = {
    "polars.read_csv": "from polars import read_csv as read",
    "numpy.loadtxt": "import numpy; read = lambda p: numpy.loadtxt(p, delimiter=',', skiprows=1)",
}
TABLES, MESSAGES = (1_000, 100_000, 1_000_000), (1_000, 30_000, 300_000)


def write_table(path, t, q, qd, qdd, tau):
    import numpy as np
    import polars as pl
    from scipy.io import savemat

    from edgeelm.logs import write_joints

    arrays = {"t": t, "q": q, "qd": qd, "qdd": qdd, "tau": tau}
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".mat":
        savemat(path, arrays)
    elif path.suffix == ".parquet":
        columns = {f"{s}{j + 1}": arrays[s][:, j] for s in list(arrays)[1:] for j in range(7)}
        pl.DataFrame({"t": t} | columns).write_parquet(path)
    else:
        write_joints(path, **arrays)


def write_export(path, t, q, qd, qdd, tau):
    import numpy as np
    import polars as pl

    series = zip([(f, j) for f in FIELDS for j in range(7)], np.hstack([q, qd, tau]).T, strict=True)
    if path.stem == "rostopic":
        stamps = (1e9 * t).astype(int) + 1_700_000_000 * 10**9
        head = {"%time": stamps, "field.header.stamp": stamps}
        head |= {f"field.name{j}": [name] * len(t) for j, name in enumerate(JOINTS)}
        frame = pl.DataFrame(head | {f"field.{f}{j}": values for (f, j), values in series})
    else:  # every tenth row is another topic's
        columns = {f"/joint_states/{JOINTS[j]}/{f}": values for (f, j), values in series}
        other = pl.DataFrame({"__time": t[::10] + 5e-4, "/battery/voltage": q[::10, 0]})
        frame = pl.concat([pl.DataFrame({"__time": t} | columns), other], how="diagonal")
        frame = frame.sort("__time")
    frame.write_csv(path)


def write_bag(path, t, q, qd, qdd, tau):
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    ros1, kind = path.suffix == ".bag", "sensor_msgs/msg/JointState"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    encode, types = store.serialize_ros1 if ros1 else store.serialize_cdr, store.types
    plugin = rosbag2.StoragePlugin["MCAP" if path.name == "mcap" else "SQLITE3"]
    writer = (
        rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=8, storage_plugin=plugin)
    )
    with writer:
        topic = writer.add_connection("/joint_states", kind, typestore=store)
        for nanos, *fields in zip((1e9 * t).astype(int).tolist(), q, qd, tau, strict=True):
            stamp = types["builtin_interfaces/msg/Time"](*divmod(nanos, 10**9))
            header = types["std_msgs/msg/Header"](*[0] * ros1, stamp, "")
            writer.write(topic, nanos, encode(types[kind](header, JOINTS, *fields), kind))


FORMATS = {
    "CSV": ("log.csv", write_table, TABLES),
    "gzipped CSV": ("log.csv.gz", write_table, TABLES),
    "NPZ": ("log.npz", write_table, TABLES),
    "MAT": ("log.mat", write_table, TABLES),
    "Parquet": ("log.parquet", write_table, TABLES),
    "PlotJuggler": ("plotjuggler.csv", write_export, MESSAGES),
    "rostopic": ("rostopic.csv", write_export, MESSAGES),
    "ROS 1 bag": ("log.bag", write_bag, MESSAGES),
    "ROS 2 db3": ("db3", write_bag, MESSAGES),
    "ROS 2 MCAP": ("mcap", write_bag, MESSAGES),
}


def make_log(write, path, rows):
    import numpy as np

    write(
        path, np.arange(rows) / 1000, *np.random.default_rng(0).normal(size=(4, rows, 7)).round(6)
    )


def measure(reader, path):
    """The best of a few readings. Memory is that of the largest single process."""
    code, seconds = f"import sys; {reader}; read(sys.argv[1])", []
    while len(seconds) < 3 and sum(seconds) < 2:
        start = time.perf_counter()
        child = os.posix_spawn(sys.executable, [sys.executable, "-c", code, str(path)], os.environ)
        _, status, usage = os.wait4(child, 0)
        if status:
            raise SystemExit(f"{reader} failed on {path.name}")
        seconds.append(time.perf_counter() - start)
    return f"{min(seconds):.2f} s", f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB"


def main():
    print("| Format | Rows | Small | Usual | Ten times | Peak memory |\n|---|---|---|---|---|---|")
    for title in sys.argv[1:] or FORMATS:
        name, write, sizes = FORMATS[title]
        readers = {title: OURS} | {
            f"CSV by `{k}` alone": v for k, v in PEERS.items() if title == "CSV"
        }
        results = {label: [] for label in readers}
        for rows in sizes:
            with tempfile.TemporaryDirectory() as folder:
                # A child's peak memory starts from its parent's, so this process stays small.
                maker = multiprocessing.Process(
                    target=make_log, args=(write, Path(folder, name), rows)
                )
                maker.start()
                maker.join()
                for label, reader in readers.items():
                    results[label].append(measure(reader, Path(folder, name)))
        counts = ", ".join(f"{rows // 1000:,}k" for rows in sizes)
        for label, row in results.items():
            cells = label, counts, *(seconds for seconds, _ in row), row[-1][1]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
