"""Between what figures the true amplifier may lie, given what the capture cannot rule out."""

from dpdgen.arrays import Complex
from dpdgen.models.record import Linearity
from dpdgen.training.simulation import Simulation


def predicted_range(simulation: Simulation, pa_in: Complex) -> tuple[Linearity, Linearity]:
    """The best and the worst linearity that this PA input may really give."""
    simulated = simulation.linearity(simulation.amplified(pa_in))
    return simulated, simulated.or_worse(simulation.resolution or simulated)
