import numpy as np
import pytest
from virtual_benches import bench_of, sections

from dpdgen.instruments.loop import capture_splits
from dpdgen.instruments.stimuli import make_stimuli
from dpdgen.signals.metrics import least_squares_gain, nmse_db
from dpdgen.signals.simulated import SimulatedAmplifier

PLAIN = SimulatedAmplifier(5, saturation=0.9, knee=1.5, phase_shift=0.4)
LEAKY = SimulatedAmplifier(5, saturation=0.9, knee=1.5, phase_shift=0.4, image=0.01, leakage=0.003)


@pytest.mark.parametrize(("offset_hz", "shown"), [(0.0, PLAIN), (1e6, LEAKY)])
def test_the_bench_keeps_only_the_faults_that_are_surely_the_transmitters(offset_hz, shown, tmp_path):
    values = sections(signal={"samples": 4096}, virtual={"frequency_offset_hz": offset_hz})
    with bench_of(values, tmp_path) as (twin, bench), bench.connected():
        received = twin.path.received

        def faulty(*tuning, **more):
            record = received(*tuning, **more)
            return record + 0.03j * record.conj() + 0.05 * record.std()

        twin.path.amplifier, twin.path.received = LEAKY, faulty
        capture = capture_splits(bench, make_stimuli(bench.settings.signal, tmp_path), "the twin")
        x = capture.train.pa_in
        outputs = [capture.train.pa_out, bench(x)]
    assert capture.shows_modulator == bool(offset_hz)
    assert "I/Q image" in " ".join(capture.corrections)
    for output in outputs:
        assert nmse_db(output, shown(x) * least_squares_gain(shown(x), output)) < -45
    assert np.array_equal(capture.for_training(False).train.pa_out, capture.train.pa_out)
