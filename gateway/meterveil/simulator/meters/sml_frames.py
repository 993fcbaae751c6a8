"""SML frames."""

from meterveil.core.checksums import crc_x25
from meterveil.simulator.meters.state import MeterState

_ESCAPE = b"\x1b" * 4
ABSENT = b"\x01"
WATT, WATT_HOUR = 27, 30


def _element(kind: int, content: bytes, length: int) -> bytes:
    """`length` counts one type byte, if the kind counts it at all."""
    if length < 16:
        return bytes([kind << 4 | length]) + content
    length += kind != 7
    return bytes([0x80 | kind << 4 | length >> 4, length & 15]) + content


def octets(content: bytes) -> bytes:
    return _element(0, content, len(content) + 1)


def number(value: int, size: int, signed: bool = False) -> bytes:
    return _element(5 if signed else 6, value.to_bytes(size, signed=signed), size + 1)


def sequence(*items: bytes) -> bytes:
    return _element(7, b"".join(items), len(items))


def entry(code: str, unit: int, scaler: int, value: bytes, status: int | None = None) -> bytes:
    """`code` is C.D.E or C.D.E.F."""
    name = bytes([1, 0, *map(int, code.split(".")), 255][:6])
    word = ABSENT if status is None else number(status, 4)
    scaling = number(unit, 1), number(scaler, 1, signed=True)
    return sequence(octets(name), word, ABSENT, *scaling, value, ABSENT)


def _message(tag: int, *body: bytes) -> bytes:
    head = b"\x76" + octets(tag.to_bytes(2)) + number(0, 1) * 2
    head += sequence(number(tag, 2), sequence(*body))
    return head + b"\x63" + crc_x25(head) + b"\x00"


def sml_frame(*entries: bytes, maker: bytes = b"SIM", serial: int = 1) -> bytes:
    server = octets(b"\x0a\x01" + maker + serial.to_bytes(5))
    data = _message(0x0101, ABSENT, ABSENT, octets(b"1"), server, ABSENT, ABSENT)
    data += _message(0x0701, ABSENT, server, ABSENT, ABSENT, sequence(*entries), ABSENT, ABSENT)
    data += _message(0x0201, ABSENT)
    padding = -len(data) % 4
    data += bytes(padding)
    words = (data[at : at + 4] for at in range(0, len(data), 4))
    escaped = b"".join(word * 2 if word == _ESCAPE else word for word in words)
    frame = _ESCAPE + b"\x01" * 4 + escaped + _ESCAPE + bytes([0x1A, padding])
    return frame + crc_x25(frame)


def sml(state: MeterState) -> bytes:
    status = 0x1C0104 | (0x800 if state.power_w < 0 else 0)
    return sml_frame(
        entry("1.8.0", WATT_HOUR, -1, number(int(state.import_wh * 10), 8), status),
        entry("2.8.0", WATT_HOUR, -1, number(int(state.export_wh * 10), 8)),
        entry("16.7.0", WATT, 0, number(round(state.power_w), 4, signed=True)),
        serial=state.serial,
    )


def sml_without_pin(state: MeterState) -> bytes:
    whole_kwh = entry("1.8.0", WATT_HOUR, 3, number(int(state.import_wh / 1000), 4), 0x1C0104)
    return sml_frame(whole_kwh, serial=state.serial)
