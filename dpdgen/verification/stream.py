"""What every back end is given."""

from dataclasses import dataclass

from dpdgen.arrays import Integers

WIDEST_BEAT = 8  # samples; the most lanes that a design can have


@dataclass(frozen=True, eq=False)
class Stream:
    """int16 [N, 2] samples, played after a reset. From sample `load_at` on, `image` replaces the weights."""

    samples: Integers
    image: tuple[int, ...] = ()
    load_at: int = 0
