"""The meter's mistakes, as opposed to ours or the user's."""


class MalformedData(Exception):
    """A frame or payload that cannot be used. The message is a fixed phrase, never its content."""


class KeyProblem(MalformedData):
    """The frame arrived whole, but the keys at hand do not open it."""
