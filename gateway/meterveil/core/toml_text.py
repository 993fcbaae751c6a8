"""Writes tables of a settings file."""

import json
from collections.abc import Mapping
from pathlib import Path


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    if isinstance(value, Path):
        value = str(value.absolute())
    # JSON's strings, numbers and booleans are TOML's too, except that TOML forbids a raw DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def table_block(header: str, table: Mapping[str, object]) -> str:
    return f"{header}\n" + "".join(f"{key} = {_value(value)}\n" for key, value in table.items())


def source_block(table: Mapping[str, object]) -> str:
    return table_block("[[source]]", table)
