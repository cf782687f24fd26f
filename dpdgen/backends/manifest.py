"""manifest.json: what a design folder holds, for users' scripts and for the later commands."""

from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from dpdgen.backends.hardware import Hardware
from dpdgen.errors import InputError

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
MODEL = "model.dpd"


class _Versioned(BaseModel):
    format_version: int


class SlowEnvelope(BaseModel):
    """|x|^power, smoothed with these time constants in seconds."""

    power: int
    rise_s: float
    fall_s: float


class Manifest(_Versioned):
    """`lsb` is in capture units and `limit` in steps. An output depends on `memory` earlier inputs, and
    through any `slow_envelopes` on all before them.

    `rated_rms` is the RMS of the wanted signal, in capture units, at which the model's figures hold.
    `estimate` and `estimate_by_stage` count lut, ff, dsp and bram.
    """

    name: str
    lanes: int
    hardware: Hardware
    lsb: float = Field(gt=0, allow_inf_nan=False)
    limit: int | None
    rated_rms: float | None = None
    lookahead: int
    memory: int = Field(ge=0)
    slow_envelopes: list[SlowEnvelope] = []
    latency_cycles: int
    design_id: int = Field(ge=0, lt=1 << 32)
    estimate: dict[str, int]
    estimate_by_stage: dict[str, dict[str, int]]
    dpdgen_version: str


def read_manifest(folder: Path) -> Manifest:
    path = Path(folder) / MANIFEST
    try:
        content = path.read_bytes()
        version = _Versioned.model_validate_json(content).format_version
        if version > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {version}, and this dpdgen reads up to {FORMAT_VERSION}. Upgrade dpdgen."
            )
        return Manifest.model_validate_json(content)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a folder that `dpdgen generate` made.") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "content"
        raise InputError(f"{path} is damaged ({place}: {first['msg']}). Generate the design again.") from error
