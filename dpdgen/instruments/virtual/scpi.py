"""A strict SCPI instrument, and the loopback server that puts it on a socket."""

import re
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar

Reply = str | bytes | None  # bytes go out as a block
Handler = Callable[..., Reply]

_MESSAGE = re.compile(rb"\s*:?(\S+) *([^#\n]*)(?:#([1-9])(.*))?\n", re.DOTALL)
_MOST_BYTES = 1 << 27


class ScpiError(Exception):
    """Goes to the error queue, as a standard code and its text."""


ILLEGAL_VALUE, OUT_OF_RANGE = '-224,"Illegal parameter value"', '-222,"Data out of range"'
CONFLICT, BAD_BLOCK, NO_FILE = '-221,"Settings conflict"', '-161,"Invalid block data"', '-256,"File name not found"'
STALE = '-230,"Data corrupt or stale"'


def _forms(notation: str) -> re.Pattern[str]:
    """`[SOURce:]POWer` matches the short and the long form of each keyword, and nothing in between."""
    pattern = re.escape(notation).replace(r"\[", "(").replace(r"\]", ")?")
    return re.compile(re.sub("[a-z]+", r"(\g<0>)?", pattern), re.IGNORECASE)


def unquoted(argument: str) -> str:
    if not re.fullmatch(r"""(["']).*\1""", argument):
        raise ScpiError('-151,"Invalid string data"')
    return argument[1:-1]


def _block_length(digits: bytes, rest: bytes) -> tuple[int, int]:
    width = int(digits)
    return width, int(rest[:width]) if rest[:width].isdigit() else -1


class Instrument:
    identity: ClassVar[str]

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.numbers: dict[str, float] = {}
        self.choices: dict[str, str] = {}
        self._handlers: list[tuple[re.Pattern[str], Handler]] = []
        self.on("*IDN?", lambda: self.identity)
        self.on("*OPC?", lambda: "1")
        self.on("*CLS", self.errors.clear)
        self.on("SYSTem:ERRor?", lambda: self.errors.pop(0) if self.errors else '+0,"No error"')

    def on(self, notation: str, handler: Handler) -> None:
        """The handler gets each argument as text, and a block as bytes."""
        self._handlers.append((_forms(notation), handler))

    def number(self, name: str, notation: str, value: float, low: float = 0, high: float = 1) -> None:
        def store(text: str) -> None:
            if not low <= float(text) <= high:
                raise ScpiError(OUT_OF_RANGE)
            self.numbers[name] = float(text)

        self.numbers[name] = value
        self.on(notation, store)
        self.on(f"{notation}?", lambda: f"{self.numbers[name]:+.11E}")

    def choice(self, name: str, notation: str, *options: str) -> None:
        """The first option holds at power-on."""

        def store(*words: str) -> None:
            found = [option for option in options if _forms(option).fullmatch(",".join(words))]
            if not found:
                raise ScpiError(ILLEGAL_VALUE)
            self.choices[name] = found[0]

        self.choices[name] = options[0]
        self.on(notation, store)
        self.on(f"{notation}?", lambda: re.sub("[a-z]", "", self.choices[name]))

    def changed(self) -> None:
        """Called after every command that is not a query."""

    def execute(self, message: bytes) -> bytes:
        """The bytes to send back. A query that fails gets none, as on a real instrument."""
        try:
            reply = self._dispatch(message)
        except ScpiError as error:
            self.errors.append(str(error))
            return b""
        if reply is None:
            self.changed()
            return b""
        if isinstance(reply, bytes):
            return b"#%d%d%b\n" % (len(str(len(reply))), len(reply), reply)
        return f"{reply}\n".encode("latin-1")

    def _dispatch(self, message: bytes) -> Reply:
        parts = _MESSAGE.fullmatch(message)
        if not parts:
            raise ScpiError(BAD_BLOCK if b"#" in message else '-102,"Syntax error"')
        header, text = parts[1].decode("latin-1"), parts[2].decode("latin-1")
        arguments: list[str | bytes] = [a.strip() for a in re.findall(r"""(?:"[^"]*"|'[^']*'|[^,])+""", text)]
        if parts[3]:
            width, length = _block_length(parts[3], parts[4])
            if len(parts[4]) != width + length:
                raise ScpiError(BAD_BLOCK)
            arguments.append(parts[4][width:])
        handler = next((handler for forms, handler in self._handlers if forms.fullmatch(header)), None)
        if handler is None:
            raise ScpiError('-113,"Undefined header"')
        try:
            return handler(*arguments)
        except TypeError, ValueError:
            raise ScpiError('-220,"Parameter error"') from None


class _Connection(socketserver.StreamRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            while message := self._message():
                self.wfile.write(self.server.instrument.execute(message))

    def _message(self) -> bytes:
        """A block may hold line feeds, so its stated length decides where the message ends."""
        message = self.rfile.readline(_MOST_BYTES)
        if (parts := _MESSAGE.fullmatch(message)) and parts[3]:
            missing = sum(_block_length(parts[3], parts[4])) - len(parts[4])
            message += self.rfile.read(min(max(missing, 0), _MOST_BYTES))
        if hasattr(socket, "TCP_QUICKACK"):  # or each command after a write waits 40 ms for its turn
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return message


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    instrument: Instrument


@contextmanager
def served(instrument: Instrument) -> Iterator[str]:
    """The VISA address of `instrument`, on a free port that only this machine can reach."""
    with _Server(("127.0.0.1", 0), _Connection) as server:
        server.instrument = instrument
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"TCPIP::127.0.0.1::{server.server_address[1]}::SOCKET"
        finally:
            server.shutdown()
