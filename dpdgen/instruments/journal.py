"""The folder of a run: each raw capture and each command, saved as they arrive."""

import hashlib
import io
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from dpdgen.arrays import Complex
from dpdgen.captures.reading import reading
from dpdgen.errors import InputError
from dpdgen.files import update_folder

LOG = "commands.log"
_CONDITIONS = "conditions.json"


@dataclass(frozen=True, eq=False)
class Acquisition:
    """What the receiver gave for one waveform."""

    samples: Complex
    sample_rate_hz: float
    readings: dict[str, float]


class Journal:
    """Captures are filed under the waveform that was played, so a resumed run finds each one again."""

    def __init__(self, folder: Path, conditions: Mapping[str, Mapping[str, Any]], resume: bool) -> None:
        self.folder = folder
        now = {f"[{section}] {key}": value for section, keys in conditions.items() for key, value in keys.items()}
        if not self.captures:
            update_folder(folder, "bench", {_CONDITIONS: json.dumps(now, indent=1)})
            return
        if not resume:  # the amplifier may be another one by now
            raise InputError(f"{folder} holds captures of an earlier run. Add `resume=True`, or choose another `out`.")
        with reading(folder / _CONDITIONS):
            then = json.loads((folder / _CONDITIONS).read_bytes())
            changed = [key for key in now | then if now.get(key) != then.get(key)]
        if changed:
            key = changed[0]
            raise InputError(
                f"The captures in {folder} were made with {key} = {then.get(key)!r}, not {now.get(key)!r}. "
                "Change it back, or choose another `out`."
            )

    @property
    def captures(self) -> int:
        return len(list(self.folder.glob("raw/*.npz")))

    def log(self, line: str) -> None:
        # A full disk must not stand between the generator and its off command.
        with suppress(OSError), (self.folder / LOG).open("a", encoding="utf-8") as file:
            file.write(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}Z {line}\n")

    def find(self, label: str, played: Complex) -> Acquisition | None:
        path = self.folder / _name(label, played)
        if not path.exists():
            return None
        with reading(path), np.load(path) as saved:
            readings = dict(zip(saved["reading_names"].tolist(), saved["readings"].tolist(), strict=True))
            return Acquisition(saved["pa_out"].astype(complex), float(saved["out_sample_rate"]), readings)

    def save(self, label: str, played: Complex, raw: Acquisition) -> None:
        buffer = io.BytesIO()
        np.savez(
            buffer, pa_in=played, pa_out=raw.samples, out_sample_rate=raw.sample_rate_hz,
            reading_names=np.array(list(raw.readings), str), readings=list(raw.readings.values()),
        )  # fmt: skip
        update_folder(self.folder, "bench", {_name(label, played): buffer.getvalue()})

    def reject(self, label: str, played: Complex) -> None:
        """Keep a faulty capture for a person to look at, where a resumed run will not use it."""
        name = _name(label, played)
        kept = {name.replace("raw/", "rejected/"): (self.folder / name).read_bytes()}
        update_folder(self.folder, "bench", kept, remove=(name,))


def _name(label: str, played: Complex) -> str:
    return f"raw/{label}-{hashlib.sha256(played.tobytes()).hexdigest()[:16]}.npz"
