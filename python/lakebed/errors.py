"""The exceptions, sorted by what the caller should do about them."""

import sys
import warnings


class LakebedError(Exception):
    """Any failure of lakebed's."""


class AnalysisException(LakebedError):
    """PySpark's name for a request that is at fault."""


class NotFoundError(AnalysisException):
    """The table, version or file is not there."""


class AlreadyExistsError(AnalysisException):
    """It exists, and the operation was asked to create it."""


class InvalidInputError(AnalysisException, ValueError):
    """The request or its data is wrong. Repeating it fails again."""


class UnsupportedError(LakebedError, NotImplementedError):
    """The table or the request needs something that lakebed lacks."""


class MissingMethodError(UnsupportedError, AttributeError):
    """A method or a function that lakebed does not have."""


class ConflictError(LakebedError):
    """A concurrent commit got in the way. Nothing was committed; run it again."""


class CorruptError(LakebedError):
    """The table's files are damaged."""


class StorageError(LakebedError, OSError):
    """Storage failed or a resource ran out. Nothing was committed; a retry may help."""


class UnknownOutcomeError(LakebedError):
    """Storage failed during a commit, which may have landed. Check the history before retrying."""


class LakebedWarning(UserWarning):
    """Something that did not stop the work, such as a count of dropped records."""


def warn(message: str) -> None:
    """Issues it for the first caller outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, LakebedWarning, stacklevel=level)
