"""Wires simulated meters to ports, and says how a gateway reaches them."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from meterveil.core.errors import InputError
from meterveil.simulator.meters import modbus_devices
from meterveil.simulator.meters.documents import DOCUMENTS
from meterveil.simulator.meters.faults import Faults
from meterveil.simulator.meters.makes import MODBUS, PUSHING
from meterveil.simulator.meters.ports import Broker, Port, PtyPort, TcpPort, TopicPort
from meterveil.simulator.meters.state import AUTH_KEY, KEY, MeterState

_MAX_UNITS, _MAX_PORTS = 247, 200
_POLLED_PERIOD_S = 10.0


class SimulatedMeter:
    def __init__(self, true_state: Callable[[float], MeterState], faults: Faults) -> None:
        self._true_state, self.faults = true_state, faults
        self.state: MeterState | None = None

    def advance(self, time_s: float) -> MeterState:
        self.state = self.faults.next_state(self._true_state(time_s))
        return self.state


class Rig:
    """`on` is "pty", "tcp", a broker's URL, or None for what the make usually has."""

    def __init__(
        self,
        make: str,
        meters: Sequence[SimulatedMeter],
        folder: Path,
        on: str | None = None,
        first_port: int = 0,
    ) -> None:
        self._make, self._meters, self._folder = make, meters, folder
        self._on = on or ("tcp" if make == "sunspec" or make in DOCUMENTS else "pty")
        self._first_port = first_port
        self._broker: Broker | None = None
        self.ports: list[Port] = []
        self.period_s = PUSHING[make].period_s if make in PUSHING else _POLLED_PERIOD_S
        by_broker = self._on.startswith("mqtt://")
        if self._on != "tcp" and not (by_broker if make in DOCUMENTS else self._on == "pty"):
            other = "mqtt://HOST:PORT" if make in DOCUMENTS else "pty"
            raise InputError(f"--on: {make} is served on tcp or {other}")
        if not by_broker and len(meters) > (most := _MAX_UNITS if make in MODBUS else _MAX_PORTS):
            raise InputError(f"--meters: at most {most} of these are served at once")

    async def open(self) -> None:
        if self._on.startswith("mqtt://"):
            self._broker = Broker(self._on)
        for index in range(1 if self._make in MODBUS else len(self._meters)):
            self.ports.append(self._port(index))
            await self.ports[-1].open()

    def close(self) -> None:
        for port in self.ports:
            port.close()
        if self._broker:
            self._broker.close()

    def tick(self, time_s: float) -> None:
        """Moves every meter on. Those that push, send."""
        for index, meter in enumerate(self._meters):
            state, port = meter.advance(time_s), self.ports[index % len(self.ports)]
            if meter.faults.current == "unplug":
                port.unplug()
            elif self._make in PUSHING:
                port.send(meter.faults.on_wire(PUSHING[self._make].encode(state)))
            elif self._broker:
                port.send(meter.faults.on_wire(self._document(state)))

    def source_tables(self) -> list[dict[str, object]]:
        """The `[[source]]` tables that read these meters."""
        addresses = [port.address for port in self.ports]
        if self._make in PUSHING:
            make = PUSHING[self._make]
            more: dict[str, object] = {"baudrate": make.baudrate} if self._on == "pty" else {}
            if make.encrypted:
                for name, key in (("key_file", KEY), ("auth_key_file", AUTH_KEY)):
                    (self._folder / name).write_text(key.hex())
                    more[name] = str(self._folder / name)
            return [{"kind": make.kind, "port": address, **more} for address in addresses]
        table: dict[str, object] = {"preset": self._make}
        if self._make in MODBUS:
            if len(self._meters) > 1:
                table["meter"] = [{"unit": unit + 1} for unit in range(len(self._meters))]
            return [{"kind": "modbus", "port": addresses[0], **table}]
        if self._broker:
            return [{"kind": "mqtt", "url": self._on, "topic": "meters/+", **table}]
        return [{"kind": "http", "url": address, **table} for address in addresses]

    def _port(self, index: int) -> Port:
        link, number = (
            self._folder / f"meter-{index + 1}",
            self._first_port and self._first_port + index,
        )
        if self._broker:
            return TopicPort(self._broker, f"meters/{index + 1}")
        if self._make in DOCUMENTS:
            return TcpPort("http://{}/", number, lambda _: self._http_reply(self._meters[index]))
        if self._make in MODBUS:
            if self._on == "tcp":
                return TcpPort("tcp://{}", number, self._modbus_reply)
            return PtyPort(link, 2400 if self._make == "sdm120" else 9600, self._modbus_reply)
        if self._on == "tcp":
            return TcpPort("socket://{}", number)
        return PtyPort(link, PUSHING[self._make].baudrate)

    def _document(self, state: MeterState) -> bytes:
        return json.dumps(DOCUMENTS[self._make](state)).encode()

    def _http_reply(self, meter: SimulatedMeter) -> bytes:
        if meter.state is None:
            return b""
        body = self._document(meter.state)
        head = "HTTP/1.0 200 OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n"
        return meter.faults.on_wire(head.format(len(body)).encode() + body)

    def _modbus_reply(self, request: bytes) -> bytes:
        asked: list[SimulatedMeter] = []

        def image_of(unit: int) -> modbus_devices.Image | None:
            asked[:] = self._meters[unit - 1 : unit] if unit else ()
            return MODBUS[self._make](asked[0].state) if asked and asked[0].state else None

        reply = modbus_devices.reply(request, self._on == "tcp", image_of)
        return asked[0].faults.on_wire(reply) if asked else reply
