"""`edgeelm learn`: from logs to a saved model, its scores, its verdict and its report."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from edgeelm.errors import InputError, MissingSignalError
from edgeelm.kernels.runtime.compiler import compiled_on_use
from edgeelm.models.arm import ArmModel
from edgeelm.models.base import load
from edgeelm.models.servo import ServoModel
from edgeelm.models.transfer import Transfer
from edgeelm.workflows import servo
from edgeelm.workflows.arm import ArmCourse
from edgeelm.workflows.course import Course, Progress, Request
from edgeelm.workflows.plant import PlantCourse
from edgeelm.workflows.verdict import Verdict

Stages = Callable[[str], AbstractContextManager[Progress]]  # shows a named stage while it lasts


class Outcome(NamedTuple):
    figures: dict[str, Any]
    verdict: Verdict


def is_arm(model: object, robot: object, inputs: object, outputs: object, lags: object) -> bool:
    """Whether the options, and the model to go on from, are an arm's. Refuses a mixture."""
    if model is not None and (robot or lags):
        raise InputError("--from keeps that model's robot and lags. Leave --robot and --lags out.")
    arm = isinstance(model, ArmModel | ServoModel) or (
        model is None and not (inputs or outputs or lags)
    )
    if (robot and not arm) or (arm and (inputs or outputs)):
        raise InputError("--inputs, --outputs and --lags are for plants that are not arms.")
    return arm


@compiled_on_use()  # most of a model's kernels are for `step`, which a fit never takes
def learn(request: Request, stage: Stages) -> Outcome:
    """Learn and save a model. Only then is it tested, so that a bad test log loses nothing."""
    for path in *request.logs, request.test:
        if path is not None and not path.exists():
            raise InputError(f"There is no log at {path}. Check the path.")
    with stage("Learning") as progress:
        course, model = _learn(request, progress)
    held_out, figures = getattr(model, "held_out_nmse", None), {}
    if isinstance(model, Transfer):
        held_out = np.array([model.errors.get(model.case, np.nan)])
        model, figures = model.model, model.summary()
    if request.ram_bytes or request.instructions:
        from edgeelm_export import cost, shrink

        model = shrink(model, ram_bytes=request.ram_bytes, instructions=request.instructions)
        figures |= cost(model)
    model.save(request.output)

    figures = {"samples": model.samples, "skipped": model.skipped, **figures}
    if request.test is not None:
        with stage("Testing"):
            figures |= course.test(model, request.test)
    verdict = course.verdict(model, held_out, figures)
    if request.report is not None:
        with stage("Writing the report"):
            course.report(model, request.report, verdict)
        figures["report"] = str(request.report)
    return Outcome(figures, verdict)


def _learn(request: Request, progress: Progress) -> tuple[Course, Any]:
    """By the course that suits the old model, or else the options and the first log."""
    old = None if request.start is None else load(request.start)
    first = request.logs[0], request.columns
    course: Course
    if not is_arm(old, request.robot, request.inputs, request.outputs, request.lags):
        course = PlantCourse(request)
    elif isinstance(old, ServoModel) or (old is None and servo.is_asked_for(*first)):
        course = servo.ServoCourse(request)
    else:
        course = ArmCourse(request)
    try:
        return course, course.learn(old, progress)
    except MissingSignalError:
        if old is not None or not isinstance(course, ArmCourse) or not servo.has_setpoints(*first):
            raise
    course = servo.ServoCourse(request)
    return course, course.learn(None, progress)
