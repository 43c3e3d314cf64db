"""The exception types. Each corresponds to the C++ exception of the same name."""


class Error(Exception):
    """The base class of Catamount's exceptions. The message is one line that states the cause."""

    __module__ = "catamount"


class FileError(Error, OSError):
    """A file could not be opened, read or written."""

    __module__ = "catamount"


class ModelError(Error):
    """A model or an artifact is malformed, or uses something that Catamount does not support."""

    __module__ = "catamount"


class InputError(Error, ValueError):
    """An array, an image or an option is invalid, or does not match the model."""

    __module__ = "catamount"
