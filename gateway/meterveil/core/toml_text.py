"""Writes `[[source]]` tables for people to paste into their settings."""

import json
from collections.abc import Mapping


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    # JSON's strings, numbers and booleans are TOML's too, except that TOML forbids a raw DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def source_block(table: Mapping[str, object]) -> str:
    return "[[source]]\n" + "".join(f"{key} = {_value(value)}\n" for key, value in table.items())
