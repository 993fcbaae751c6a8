"""The far end of the wire: a pseudo-terminal, a loopback port, or a topic on a broker."""

import asyncio
import os
import termios
import tty
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol, cast
from urllib.parse import urlsplit

from meterveil.core.errors import InputError

Responder = Callable[[bytes], bytes]
_MAX_BACKLOG_BYTES = 1 << 20


class Port(Protocol):
    address: str

    async def open(self) -> None: ...

    def send(self, data: bytes) -> None: ...

    def unplug(self) -> None: ...

    def close(self) -> None: ...


class PtyPort:
    """Reached through a symbolic link, as an adapter is through /dev/serial/by-id."""

    def __init__(self, link: Path, baudrate: int | None, respond: Responder | None = None) -> None:
        self.address = str(link)
        self._link, self._respond = link, respond
        self._speed = baudrate and getattr(termios, f"B{baudrate}")
        self._ends: tuple[int, ...] = ()

    async def open(self) -> None:
        self.unplug()

    def unplug(self) -> None:
        # Opened before the old one is closed, the new terminal gets another name.
        near, far = os.openpty()
        self.close()
        self._ends = near, far
        tty.setraw(far)
        if self._speed:
            settings = termios.tcgetattr(far)
            settings[4:6] = self._speed, self._speed
            termios.tcsetattr(far, termios.TCSANOW, settings)
        os.set_blocking(near, False)
        self._link.symlink_to(os.ttyname(far))
        asyncio.get_running_loop().add_reader(near, self._answer)

    def _answer(self) -> None:
        with suppress(BlockingIOError):
            request = os.read(self._ends[0], 4096)
            if self._respond and self._speeds_agree():
                self.send(self._respond(request))

    def _speeds_agree(self) -> bool:
        return not self._speed or termios.tcgetattr(self._ends[1])[5] == self._speed

    def send(self, data: bytes) -> None:
        """A reader at the wrong speed gets garbage, and one that does not read loses bytes."""
        with suppress(BlockingIOError):
            os.write(self._ends[0], data if self._speeds_agree() else bytes(b & 0xF8 for b in data))

    def close(self) -> None:
        if self._ends:
            asyncio.get_running_loop().remove_reader(self._ends[0])
            self._link.unlink(missing_ok=True)
        for end in self._ends:
            os.close(end)
        self._ends = ()


class TcpPort:
    def __init__(self, url_form: str, number: int, respond: Responder | None = None) -> None:
        self.address = ""
        self.connections = 0
        self._url_form, self._number, self._respond = url_form, number, respond
        self._clients: set[asyncio.Transport] = set()
        self._server: asyncio.Server | None = None

    async def open(self) -> None:
        port = self
        clients, respond, once = self._clients, self._respond, self._url_form.startswith("http")

        class Client(asyncio.Protocol):
            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                self.transport = cast(asyncio.Transport, transport)
                clients.add(self.transport)
                port.connections += 1

            def data_received(self, data: bytes) -> None:
                if respond:
                    self.transport.write(respond(data))
                if once:
                    self.transport.close()

            def connection_lost(self, exc: Exception | None) -> None:
                clients.discard(self.transport)

        loop = asyncio.get_running_loop()
        try:
            self._server = await loop.create_server(Client, "127.0.0.1", self._number)
        except (OSError, OverflowError):
            raise InputError(f"cannot listen on port {self._number}; choose another") from None
        self.address = self._url_form.format(
            f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        )

    def send(self, data: bytes) -> None:
        for client in self._clients:
            if client.get_write_buffer_size() < _MAX_BACKLOG_BYTES:
                client.write(data)

    def unplug(self) -> None:
        for client in list(self._clients):
            client.abort()

    def close(self) -> None:
        self.unplug()
        if self._server:
            self._server.close()


class Broker:
    """One plain connection, which all simulated devices share."""

    def __init__(self, url: str) -> None:
        from paho.mqtt.client import Client
        from paho.mqtt.enums import CallbackAPIVersion

        self.url = url
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.max_queued_messages_set(60_000)
        try:
            parts = urlsplit(url)
            self.client.connect(parts.hostname or "", parts.port or 1883)
        except (OSError, ValueError) as error:
            raise InputError(f"{url}: cannot reach the broker ({error})") from None
        self.client.loop_start()

    def close(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()


class TopicPort:
    def __init__(self, broker: Broker, topic: str) -> None:
        self.address = broker.url
        self._broker, self._topic = broker, topic

    async def open(self) -> None:
        """The broker is shared, and open already."""

    def send(self, data: bytes) -> None:
        if data:
            self._broker.client.publish(self._topic, data, qos=1)

    def unplug(self) -> None:
        """A device that drops off the network only falls silent."""

    def close(self) -> None:
        """The broker is closed by its owner."""
