"""ACLR through each true simulated amplifier, of a model trained only on a noisy, delayed capture of it.

Name `direct`, `ilc` or `indirect` to compare ways of learning. Only the default, `direct`, also gets OFDM.
"""

import sys

import numpy as np
from shared_steps import verdict

import dpdgen
from dpdgen.captures.simulated import simulated_capture
from dpdgen.signals.metrics import aclr, power
from dpdgen.signals.simulated import SIMULATED_AMPLIFIERS, looped
from dpdgen.signals.waveforms import ofdm, qam

SNR_DB = 45


def bursts(signal):
    """On and off with raised-cosine edges, and silent half the time."""
    gate = np.convolve(np.arange(len(signal)) % 8000 // 2000 % 3 > 0, np.hanning(401) / 200, "same")
    return signal * gate


def before_and_after(model, amplifier, wanted, engine="fixed"):
    """Worst ACLR at equal output power."""
    after = looped(lambda x: amplifier(dpdgen.predistort(model, x, engine)), wanted)
    drive = 1.0
    for _ in range(6):
        before = looped(amplifier, wanted * drive)
        drive *= np.sqrt(power(after) / power(before))
    return aclr(before, model.channel).worst_db, aclr(after, model.channel).worst_db


if __name__ == "__main__":
    for learning in sys.argv[1:] or ["direct"]:
        print(f"{learning}: worst ACLR in dBc, without > with; at full drive, -6 dB, -20 dB, and in bursts")
        gains = []
        for name, amplifier in SIMULATED_AMPLIFIERS.items():
            for waveform in (qam, ofdm) if learning == "direct" else (qam,):
                capture = simulated_capture(name, snr_db=SNR_DB, waveform=waveform(seed=0))
                model = dpdgen.train(capture, learning=learning, correct_modulator=name == "iq-imbalance")
                full = waveform(32_000, seed=99).samples * model.clamp * model.lsb
                pairs = [before_and_after(model, amplifier, x) for x in (full, full / 2, full / 10, bursts(full))]
                gains.append(pairs[0][0] - pairs[0][1])
                harmless = all(after < -55 or after <= before + 0.5 for before, after in pairs)
                loss = pairs[0][1] - before_and_after(model, amplifier, full, "float")[1]
                print(
                    f"  {name:16}{waveform.__name__:5}", *(f"{before:.1f} > {after:.1f} " for before, after in pairs),
                    f"gain {gains[-1]:.1f} dB (target 15: {verdict(gains[-1] >= 15)}), no harm: {verdict(harmless)},",
                    f"fixed point loses {loss:.2f} dB", flush=True,
                )  # fmt: skip
        print(f"  mean gain {np.mean(gains):.1f} dB, least {min(gains):.1f} dB")
