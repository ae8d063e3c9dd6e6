"""The `edgeelm` command. Each command imports what it needs when it runs, so help stays quick."""

import sys

import typer

from edgeelm.cli import (
    bench,
    calibrate,
    demo,
    excite,
    export,
    info,
    learn,
    predict,
    ros2,
    simulate,
    stream,
    terminal,
)
from edgeelm.errors import EdgeELMError

app = typer.Typer(
    help="Learn a robot's dynamics on the robot.",
    callback=terminal.show_notes,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    calibrate.calibrate,
    learn.learn,
    predict.predict,
    stream.stream,
    export.export,
    export.convert,
    export.adopt,
    info.info,
    simulate.simulate,
    excite.excite,
    bench.bench,
):
    app.command()(command)
# What follows --ros-args is for rclpy, which reads it itself.
app.command(context_settings={"ignore_unknown_options": True})(ros2.ros2)


def main() -> None:
    """Run the command line. A user's mistake ends in one message, not a traceback."""
    try:
        app(prog_name="edgeelm")
    except EdgeELMError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {where}{error.strerror or error}. Check the path, and the disk's space.")
