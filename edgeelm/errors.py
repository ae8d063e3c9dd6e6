"""The errors a user can cause. Each message names the cause and the fix."""


class EdgeELMError(Exception):
    """Base of every error that edgeelm raises on purpose."""


class InputError(EdgeELMError, ValueError):
    """An argument has the wrong value or shape."""


class ModelFileError(EdgeELMError, ValueError):
    """A model file is missing, damaged, foreign or from a newer release."""


class LogError(EdgeELMError, ValueError):
    """A log cannot be read, or lacks a signal that the job needs."""


class MissingSignalError(LogError):
    """A log has no column for a signal, which may be in another file."""


class RobotError(EdgeELMError, ValueError):
    """A robot description cannot be read, or does not fit the data."""


class StreamError(EdgeELMError):
    """A stream cannot be opened, understood or kept."""


class ExportError(EdgeELMError):
    """A model cannot be exported, or its export does not match it."""


class DeviceError(EdgeELMError):
    """An arm cannot be reached, or was stopped."""
