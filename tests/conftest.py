import os
import tempfile

import pytest

# Before NumPy loads: the tests run side by side, and must not touch the user's cache.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
_CACHE = tempfile.TemporaryDirectory()
os.environ["XDG_CACHE_HOME"] = _CACHE.name
_AMPLIFIERS = {}


@pytest.fixture(autouse=True)
def quicker_training(request, monkeypatch):
    """Many tests train on one capture, whose amplifier is then modelled once. Sweeps need the mark of that name."""
    from dpdgen.training import steps

    fit = steps.fit_forward_model

    def once(scaled, seen):
        key = scaled.capture.digest, scaled.capture.channel, scaled.gain, scaled.window, scaled.corrects_modulator
        return _AMPLIFIERS.get(key) or _AMPLIFIERS.setdefault(key, fit(scaled, seen))

    monkeypatch.setattr(steps, "fit_forward_model", once)
    monkeypatch.setattr("dpdgen.training.fit._CYCLES", 2)  # small budgets gain little from more
    if not request.node.get_closest_marker("sweeps"):
        monkeypatch.setattr(steps, "with_sweep", lambda model, testbed: model)
