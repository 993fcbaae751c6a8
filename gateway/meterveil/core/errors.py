"""The error that a user can mend."""


class InputError(Exception):
    """Bad input or settings. Names the file, line or key and what to do, but never a reading."""
