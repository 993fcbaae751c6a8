"""The checksums of meter protocols, for the decoders and the simulated meters alike."""

from binascii import crc_hqx

_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))

SEVEN_BITS = bytes(byte & 0x7F for byte in range(256))
# 7E1 has the same length on the wire as 8N1, and read as that, its parity is the top bit.
EVEN_PARITY = bytes(byte | byte.bit_count() % 2 << 7 for byte in SEVEN_BITS)


def _arc_entry(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return crc


_ARC_TABLE = [_arc_entry(byte) for byte in range(256)]


def crc_arc(data: bytes) -> int:
    """CRC-16/ARC, which ends a DSMR telegram."""
    crc = 0
    for byte in data:
        crc = crc >> 8 ^ _ARC_TABLE[crc & 0xFF ^ byte]
    return crc


def crc_kermit(data: bytes, initial: int = 0) -> int:
    """The standard library's CCITT CRC, with the bits in the order that a UART sends them."""
    crc = crc_hqx(data.translate(_MIRRORED), initial)
    return _MIRRORED[crc & 0xFF] << 8 | _MIRRORED[crc >> 8]


def crc_x25(data: bytes) -> bytes:
    """CRC-16/X-25 in wire order, as in HDLC and SML."""
    return (crc_kermit(data, 0xFFFF) ^ 0xFFFF).to_bytes(2, "little")


def tic_checksum(group: bytes) -> int:
    """`group` runs to its last separator, which counts in standard mode (tab) only."""
    return sum(group if group.endswith(b"\t") else group[:-1]) % 64 + 0x20
