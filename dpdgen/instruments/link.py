"""One SCPI conversation through pyvisa. Every exchange is logged, and has a deadline."""

import math
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from operator import methodcaller
from typing import cast

import pyvisa
from pyvisa.resources import MessageBasedResource

from dpdgen.errors import CheckError

Log = Callable[[str], None]

_MOST_ERRORS = 50  # a queue that never empties must not hold up the run
_CLOSING_S = 0.5  # short, since switching RF off may be waiting for the new connection
_TOLERANCE = 2e-6  # replies have as few as seven digits


class InstrumentError(CheckError):
    """An instrument failed, fell silent, or did not do as it was told."""


def _within[T](seconds: float, work: Callable[[], T]) -> T:
    """On a thread: pyvisa-py's socket writes have no time-out, and a vendor's VISA holds up Ctrl-C."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(seconds)


class Link:
    """Connects on first use, and again after any exchange that did not finish.

    The old connection may then be inside a block, or hold a late reply. `final_command` is sent on it before it
    is closed, so that it follows whatever the instrument has yet to read there.
    """

    def __init__(self, name: str, address: str, timeout_s: float, log: Log, library: str = "") -> None:
        self.name, self.address, self.timeout_s, self._log, self._library = name, address, timeout_s, log, library
        self.final_command = ""
        self._resource: MessageBasedResource | None = None
        self._in_step = True

    def write(self, *commands: str) -> None:
        for command in commands:
            self._exchange(command, methodcaller("write", command))

    def query(self, command: str) -> str:
        reply = self._exchange(command, lambda resource: resource.query(command)).strip()
        self._log(f"{self.name} > {reply}")
        return reply

    def number(self, command: str) -> float:
        reply = self.query(command)
        with suppress(ValueError):
            if math.isfinite(value := float(reply)):
                return value
        raise self.error(f"answered {reply[:60]!r} to {command}, where a number was due")

    def upload(self, command: str, data: bytes) -> None:
        shown = f"{command}<block of {len(data):,} bytes>"
        self._exchange(shown, lambda resource: resource.write_binary_values(command, data, "B"))

    def download(self, command: str) -> bytes:
        block = self._exchange(command, lambda resource: resource.query_binary_values(command, "s", container=bytes))
        self._log(f"{self.name} > <block of {len(block):,} bytes>")
        return cast(bytes, block)

    def set(self, values: Mapping[str, float]) -> None:
        """Read back only after the last is sent, since one setting may undo another."""
        self.write(*(f"{header} {value:.15g}" for header, value in values.items()))
        self.finish()
        self.verify(values)

    def verify(self, values: Mapping[str, float]) -> None:
        for header, value in values.items():
            self.expect(f"{header}?", value)

    def expect(self, command: str, value: float, tolerance: float = 1e-9) -> None:
        found = self.number(command)
        if not math.isclose(found, value, rel_tol=_TOLERANCE, abs_tol=tolerance):
            raise self.error(f"answered {found:.9g} to {command}, where {value:.9g} was due. Check its settings")

    def expect_text(self, command: str, part: str) -> None:
        if part.lower() not in (reply := self.query(command)).lower():
            raise self.error(f"answered {reply[:200]!r} to {command}, where {part} was due. Check its settings")

    def finish(self) -> None:
        """Wait for pending work, and drain the error queue."""
        self.expect("*OPC?", 1)
        errors = []
        for _ in range(_MOST_ERRORS):
            reply = self.query("SYST:ERR?")
            if reply.partition(",")[0] in ("0", "+0"):
                break
            errors.append(reply[:200])
        if errors:
            raise self.error(f"reported {'; '.join(dict.fromkeys(errors))}")

    def error(self, what: str) -> InstrumentError:
        return InstrumentError(f"The {self.name} {what}.")

    def abandon(self) -> None:
        """Let the next exchange use a new connection."""
        self._in_step = False

    def close(self) -> None:
        resource, self._resource = self._resource, None
        if resource is None:
            return
        if self.final_command and not self._in_step:
            with suppress(Exception):
                _within(_CLOSING_S, lambda: resource.write(self.final_command))
        with suppress(Exception):
            _within(_CLOSING_S, resource.close)

    def _connect(self) -> MessageBasedResource:
        wait_ms = math.ceil(1000 * self.timeout_s)
        resource = pyvisa.ResourceManager(self._library).open_resource(
            self.address, open_timeout=wait_ms, read_termination="\n", write_termination="\n", encoding="latin-1"
        )
        assert isinstance(resource, MessageBasedResource)
        resource.timeout = wait_ms + 1000  # the deadline of the exchange comes first
        if resource.resource_class == "INSTR":
            resource.clear()  # unlike a socket, it shares its buffers with earlier connections
        return resource

    def _exchange[T](self, command: str, work: Callable[[MessageBasedResource], T]) -> T:
        if not self._in_step:
            self._log(f"{self.name} reconnecting")
            self.close()
        self._log(f"{self.name} < {command}")
        self._in_step = False
        try:
            resource = self._resource = self._resource or _within(self.timeout_s, self._connect)
            result = _within(self.timeout_s, lambda: work(resource))
        except TimeoutError:
            raise self.error(
                f"at {self.address} did not finish {command} within {self.timeout_s:g} s. "
                "Check the connection, or raise its timeout_s"
            ) from None
        except Exception as error:  # pyvisa-py raises nearly every type, plain Exception included
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise self.error(f"at {self.address} failed at {command} ({cause}). Check the connection") from error
        self._in_step = True
        return result
