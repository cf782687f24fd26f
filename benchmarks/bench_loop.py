"""The whole loop of `dpdgen measure` on the virtual bench: its gain in worst ACLR, and its time.

Name `methods` to compare the ways of learning instead.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from shared_steps import verdict

PAIRS = (("vxg", "pna-x"), ("mxg", "x-series"), ("smw200a", "fsw"))
SIGNALS = {"qam": "", "ofdm": 'waveform = "ofdm"\nbandwidth_hz = 160e6\ncarriers = 4'}
SETTINGS = """
[amplifier]
max_input_dbm = -5
max_peak_dbm = 3
[generator]
model = "{pair[0]}"
address = "TCPIP::127.0.0.1::0::SOCKET"
gain_to_pa_db = 0
[receiver]
model = "{pair[1]}"
address = "TCPIP::127.0.0.1::0::SOCKET"
[signal]
carrier_hz = 3.5e9
power_dbm = -10
{signal}
[learning]
{learning}
[virtual]
amplifier = "{amplifier}"
"""


def loop(pair, amplifier="wideband", signal="qam", learning=""):
    """Worst ACLR without and with the model, the seconds from start to exit, and what the run took, in words."""
    with tempfile.TemporaryDirectory() as folder:
        text = SETTINGS.format(pair=pair, amplifier=amplifier, signal=SIGNALS[signal], learning=learning)
        Path(folder, "bench.toml").write_text(text)
        command = [sys.executable, "-m", "dpdgen", "measure", "bench.toml", "--virtual", "--json"]
        start, cpu = time.perf_counter(), sum(os.times()[2:4])
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - cpu
        if not done.stdout:
            sys.exit(done.stderr)
        table = json.loads(done.stdout)["table"]
        effort = f"{len(list(Path(folder).glob('bench_out/raw/*')))} captures, {cpu:.0f} s of CPU"
        return table[0]["aclr_db"], table[-1]["aclr_db"], seconds, effort


if __name__ == "__main__":
    if "methods" in sys.argv[1:]:
        print("200 FLOPs, SMW200A and FSW: worst ACLR in dBc at equal power, without > with")
        for amplifier, signal in (("wideband", "qam"), ("doherty", "ofdm"), ("long-memory", "qam")):
            for method in ("direct", "ilc", "indirect"):
                before, after, _, effort = loop(PAIRS[2], amplifier, signal, f'method="{method}"\nmax_flops=200')
                figures = f"{before:.1f} > {after:.1f}, gain {before - after:.1f} dB, {effort}"
                print(f"  {amplifier:12}{signal:5}{method:9}{figures}", flush=True)
    else:
        print("Defaults: worst ACLR in dBc at equal power, without > with")
        for pair in PAIRS:
            before, after, seconds, effort = loop(pair)
            print(
                f"  {' and '.join(pair):18}{before:.1f} > {after:.1f}, gain {before - after:.1f} dB "
                f"(target 15: {verdict(before - after >= 15)}), {effort}, "
                f"{seconds:.0f} s in all (target 120: {verdict(seconds <= 120)})",
                flush=True,
            )
