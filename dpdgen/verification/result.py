"""The outcome of verifying a design folder."""

from dataclasses import dataclass

from dpdgen.errors import CheckError


@dataclass(frozen=True)
class Verification:
    """`mismatches` counts samples by back end; one that did not run to the end counts them all.

    `stimuli` gives each stream's length, `tools` what ran each back end, and `fixed_against_float_db` the
    integer ONNX file's error against the float one on the wanted signal. `notes` are not failures.
    """

    samples: int
    mismatches: dict[str, int]
    failures: tuple[str, ...]
    stimuli: dict[str, int]
    tools: dict[str, str]
    fixed_against_float_db: float
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return not self.failures

    def require(self) -> None:
        """Raise CheckError, which names each first wrong sample, unless everything agreed."""
        if self.failures:
            raise CheckError("\n".join(("Verification failed.", *self.failures)))

    def summary(self) -> dict[str, object]:
        """The result as plain values, for JSON."""
        return {"passed": self.passed, **vars(self)}
