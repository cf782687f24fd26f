"""Iterative learning control: the PA input that gives a wanted output, found by trying."""

from dpdgen.arrays import Complex, limited
from dpdgen.progress import step
from dpdgen.signals.amplifier import Amplifier
from dpdgen.signals.metrics import nmse_db

_RATE = 0.7  # converges while the amplifier's local gain stays below 2 / 0.7 times the target
_LEAST_GAIN_DB, _EXACT_DB = 0.01, -120.0  # only the limit leaves so steady an error, and single precision holds no less
_MAX_ROLLBACKS = 3  # by then the step is an eighth, and what is left is noise or saturation


def learn_input(
    amplifier: Amplifier,
    wanted: Complex,
    gain: complex,
    limit: float,
    passes: int = 20,
    start: Complex | None = None,
) -> tuple[Complex, Complex]:
    """The input, of magnitude at most `limit`, whose output is closest to `gain` times `wanted`; and that output.

    A pass that makes things worse is rolled back, and the next takes half the step.
    """
    with step("Learning the ideal input") as update:
        best = limited(wanted if start is None else start, limit)
        output = amplifier(best)
        error_db, rate, rollbacks = nmse_db(output / gain, wanted), _RATE, 0
        for number in range(1, passes + 1):
            trial = limited(best + rate * (wanted - output / gain), limit)
            trial_output = amplifier(trial)
            trial_db = nmse_db(trial_output / gain, wanted)
            if trial_db < error_db:
                best, output, error_db, gained_db = trial, trial_output, trial_db, error_db - trial_db
                if gained_db < _LEAST_GAIN_DB or error_db < _EXACT_DB:
                    break
            elif (rollbacks := rollbacks + 1) == _MAX_ROLLBACKS:
                break
            else:
                rate /= 2
            update(number / passes)
    return best, output
