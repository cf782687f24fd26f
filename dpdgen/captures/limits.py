"""How small and how large a capture may be. The upper limits keep a damaged or wrong file from exhausting memory."""

from dpdgen.errors import InputError

MIN_SAMPLES = 1_000
MAX_SAMPLES = 25_000_000  # 400 MB for each copy of a signal
MAX_COLUMNS = 64
MAX_VARIABLES = 10_000
MAX_EXPANDED_BYTES = 1 << 30  # of one variable or archive member, once unpacked


def check_size(samples: int, stored_bytes: int = 0) -> None:
    """Call this with the size that a header states, before anything is unpacked."""
    if samples > MAX_SAMPLES:
        raise InputError(f"it holds more than the limit of {MAX_SAMPLES:,} samples. Save a shorter part.")
    if stored_bytes > MAX_EXPANDED_BYTES:
        raise InputError(
            f"it would expand to {stored_bytes:,} bytes, past the limit of {MAX_EXPANDED_BYTES:,}. "
            "Save only the signals, or a shorter part of them."
        )
