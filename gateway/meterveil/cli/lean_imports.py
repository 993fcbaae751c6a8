"""Keeps modules that libraries load in passing out of the daemon's memory."""

import importlib
import os
import sys
from types import ModuleType
from typing import Any

# Each is optional, and loaded wherever it happens to be installed.
_UNWANTED = (
    "rich",  # By structlog, for tracebacks that we must never print.
    "socks",  # By paho, for proxies.
    "dns",  # By paho, for SRV records.
    "cffi",  # By PyCryptodome, which does as well with ctypes.
)


def _defer(name: str, *functions: str) -> None:
    """Loads a module on first use. Importing one of `functions` from it is not yet a use.

    importlib's LazyLoader would load it at the next `import` statement.
    """
    stand_in = ModuleType(name)

    def load(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        if sys.modules[name] is stand_in:
            del sys.modules[name]
        return getattr(importlib.import_module(name), attribute)

    def deferred(function: str) -> Any:
        return lambda *arguments, **options: load(function)(*arguments, **options)

    vars(stand_in).update({function: deferred(function) for function in functions})
    vars(stand_in)["__getattr__"] = load
    if sys.modules.setdefault(name, stand_in) is stand_in:
        package, _, child = name.rpartition(".")
        setattr(importlib.import_module(package), child, stand_in)


def keep_imports_lean() -> None:
    """To be called before the libraries are imported."""
    # A plugin would be shown everything that is validated.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    for name in _UNWANTED:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    # These two bring the email and http packages with them.
    _defer("urllib.request")  # By paho, for proxies.
    _defer("importlib.metadata", "entry_points", "distributions")  # By pydantic, for plugins.
