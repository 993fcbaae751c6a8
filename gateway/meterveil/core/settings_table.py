"""What all tables of the settings file have in common."""

import os
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainValidator,
    ValidationError,
    ValidationInfo,
)

from meterveil.core.errors import InputError


class SettingsTable(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        defer_build=True,  # Most tables are only ever validated as part of another.
    )


def _beside_settings(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


def _credential_or_beside_settings(path: Path, info: ValidationInfo) -> Path:
    credentials = os.environ.get("CREDENTIALS_DIRECTORY")
    if credentials and (Path(credentials) / path).exists():
        return Path(credentials) / path
    return _beside_settings(path, info)


# A relative path starts at the settings file's folder, which is the validation context's "folder".
SettingsPath = Annotated[Path, AfterValidator(_beside_settings)]
# The same, except that a systemd credential of that name comes first.
SecretPath = Annotated[Path, AfterValidator(_credential_or_beside_settings)]


def _zone(name: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("this is not an IANA time zone such as Europe/Amsterdam") from None


Zone = Annotated[ZoneInfo, PlainValidator(_zone)]


def read_secret(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig").strip("\r\n")
    except OSError as error:
        raise InputError(f"{path}: cannot read this secret ({error.strerror})") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: a secret must be UTF-8 text") from None


def explain(error: ValidationError) -> str:
    """Names each key at fault and what is wrong with it, without quoting any value."""
    faults = []
    for fault in error.errors(include_input=False):
        key = "".join(
            f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]
        ).lstrip(".")
        cause = {
            "extra_forbidden": "unknown key; check its spelling and the table that it is in",
            "missing": "this key is required",
        }.get(fault["type"], fault["msg"].removeprefix("Value error, "))
        faults.append(f"{key}: {cause}" if key else cause)
    return "; ".join(faults)
