"""The virtual twin of the bench that some settings describe."""

from collections.abc import Iterator
from contextlib import contextmanager

from dpdgen.instruments.settings import BenchSettings
from dpdgen.instruments.virtual.generators import VIRTUAL_GENERATORS
from dpdgen.instruments.virtual.path import SignalPath
from dpdgen.instruments.virtual.receivers import MIXER_DBM, VIRTUAL_RECEIVERS
from dpdgen.instruments.virtual.scpi import served
from dpdgen.signals.metrics import papr_db
from dpdgen.signals.waveforms import Waveform

VISA_LIBRARY = "@py"
_UNUSED = "TCPIP::127.0.0.1::0::SOCKET"
DEMONSTRATION = {
    "amplifier": {"max_input_dbm": -5.0, "max_peak_dbm": 0.0},
    "generator": {"model": "vxg", "address": _UNUSED, "gain_to_pa_db": 0.0},
    "receiver": {"model": "pna-x", "address": _UNUSED, "loss_from_pa_db": 30.0, "distortion_channel": 1},
    "signal": {"carrier_hz": 15e9, "power_dbm": -10.0},
    "learning": {"max_flops": [50, 200]},
}
"""The paper's instruments and signal."""


class VirtualBench:
    """Its amplifier is at full drive on the peak of `training`, at the power that the settings ask for."""

    def __init__(self, settings: BenchSettings, training: Waveform) -> None:
        self.settings = settings
        self.generator = VIRTUAL_GENERATORS[settings.generator.model](settings.generator.port)
        peak_dbm = settings.signal.power_dbm - settings.generator.gain_to_pa_db + papr_db(training.samples)
        sink = settings.receiver
        range_dbm = (sink.reference_level_dbm or 0) if sink.attenuation_db is None else sink.attenuation_db + MIXER_DBM
        self.path = SignalPath(self.generator, settings.virtual, peak_dbm, range_dbm)
        self.receiver = VIRTUAL_RECEIVERS[sink.model](self.path, sink)

    @contextmanager
    def running(self) -> Iterator[BenchSettings]:
        """The same settings, with the addresses of the virtual instruments, and no wait for the amplifier."""
        with served(self.generator) as generator, served(self.receiver) as receiver:
            changes = {
                "generator": self.settings.generator.model_copy(update={"address": generator}),
                "receiver": self.settings.receiver.model_copy(update={"address": receiver}),
                "amplifier": self.settings.amplifier.model_copy(update={"settle_s": 0.0}),
            }
            yield self.settings.model_copy(update=changes)
