"""A model bundle: one zip file with an ONNX graph and its manifest."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from meterveil.core.errors import InputError

FORMAT_VERSION = 1
MAX_BUNDLE_BYTES = 16 * 2**20
_MANIFEST, _GRAPH = "manifest.json", "releaser.onnx"


class Manifest(BaseModel):
    """Describes a graph. It has no say over ε, rounding or topics."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format_version: Literal[1] = 1
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")
    slot_minutes: Literal[15, 30, 60]
    state_size: int = Field(ge=1, le=8192)
    noise_size: int = Field(ge=1, le=256)
    uses_presence: bool = False
    graph_sha256: str
    training: dict[str, JsonValue] = {}  # How it was made, for the record.


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graph: bytes

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            manifest = self.manifest.model_dump_json(indent=2).encode()
            for name, content in ((_MANIFEST, manifest), (_GRAPH, self.graph)):
                # A bare ZipInfo has a fixed date, so equal models give equal files.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()


def graph_digest(graph: bytes) -> str:
    return hashlib.sha256(graph).hexdigest()


def shipped_bundle_path(slot_minutes: int) -> Path:
    return Path(__file__).parent / "models" / f"default-{slot_minutes}.mvb"


def read_bundle(path: Path) -> Bundle:
    def refusal(cause: str) -> InputError:
        return InputError(f"{path}: {cause}; copy the model again, or run `meterveil export`")

    def member(archive: zipfile.ZipFile, name: str) -> bytes:
        if archive.getinfo(name).file_size > MAX_BUNDLE_BYTES:
            raise refusal(f"{name} unpacks to over {MAX_BUNDLE_BYTES // 2**20} MiB")
        return archive.read(name)

    try:
        if path.stat().st_size > MAX_BUNDLE_BYTES:
            raise refusal(f"a model bundle is at most {MAX_BUNDLE_BYTES // 2**20} MiB")
        with zipfile.ZipFile(path) as archive:
            fields, graph = json.loads(member(archive, _MANIFEST)), member(archive, _GRAPH)
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: a newer meterveil made this model; upgrade meterveil")
        manifest = Manifest.model_validate(fields)
    except OSError as error:
        raise refusal(f"cannot read the model ({error.strerror})") from None
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise refusal(f"the model's manifest has a bad {key!r}") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        RuntimeError,
    ):
        raise refusal("this is not a model bundle, or it is damaged") from None
    if graph_digest(graph) != manifest.graph_sha256:
        raise refusal("the model's graph does not match its manifest")
    return Bundle(manifest, graph)
