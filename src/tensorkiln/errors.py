"""The errors that tensorkiln raises. They carry TensorFlow's names."""

from tensorkiln.credentials import redact


class Error(Exception):
    """The base of every error that a model, a file or an input can cause.

    Its message shows no URL's credentials, whatever the URL was taken for.
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*(redact(each) if isinstance(each, str) else each for each in args))


class InvalidArgumentError(Error):
    """An input, operand or option has the wrong name, type, shape or value."""


class NotFoundError(Error):
    """A named thing, such as a signature, tensor or variable, does not exist."""


class MissingFileError(NotFoundError, FileNotFoundError):
    """A file or folder does not exist."""


class AlreadyExistsError(Error):
    """Something that would be created exists already."""


class PermissionDeniedError(Error):
    """A file may not be read or written."""


class UnimplementedError(Error):
    """The model needs something that tensorkiln does not support."""


class DataLossError(Error):
    """A file is truncated, corrupt or of another kind."""


class FailedPreconditionError(Error):
    """State, such as a variable or a table, is not ready for the operation."""


class OutOfRangeError(Error):
    """An operation went past the end of its input."""


class ResourceExhaustedError(Error):
    """A tensor or a file exceeds the memory or a stated limit."""


class DeadlineExceededError(Error):
    """A wait ran out of time."""


class UnavailableError(Error):
    """A store or a remote task cannot be reached."""


class CancelledError(Error):
    """A running computation was asked to stop."""


class InternalError(Error):
    """One of tensorkiln's own invariants broke. This is a bug in tensorkiln."""
