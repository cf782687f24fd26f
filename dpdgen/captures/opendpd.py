"""Folders in OpenDPD's layout, which bring their own splits."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, PositiveFloat, PositiveInt, ValidationError

from dpdgen.captures.capture import Split
from dpdgen.captures.formats.raw import Extent
from dpdgen.captures.reading import Recording, read_pair, read_waveform, reading
from dpdgen.captures.writing import csv_file
from dpdgen.errors import InputError, is_file
from dpdgen.signals.channel import Channel

_SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class DataSet:
    pairs: list[tuple[Recording, Recording]]  # training, validation, test
    carriers: int


class _Ratios(BaseModel):
    train: PositiveFloat = 0.6
    val: PositiveFloat = 0.2


class _Spec(BaseModel, allow_inf_nan=False):
    """The entries of spec.json that matter here."""

    input_signal_fs: PositiveFloat | None = None
    bw_main_ch: PositiveFloat | None = None
    n_sub_ch: PositiveInt | None = None
    dataset_format: str | None = None
    csv_filename: str = "data.csv"
    split_ratios: _Ratios = _Ratios()


def _read_spec(path: Path) -> _Spec:
    with reading(path):
        try:
            spec = _Spec.model_validate(json.loads(Extent.whole(path).description()) if is_file(path) else {})
        except ValidationError as error:
            first = error.errors()[0]
            entry = ".".join(map(str, first["loc"])) or "its top level"
            raise InputError(f"{entry} is {first['input']!r:.40}. {first['msg']}.") from error
        if spec.split_ratios.train + spec.split_ratios.val >= 1:
            raise InputError("its split_ratios must leave a share for each of train, val and test.")
    return spec


def read_folder(folder: Path) -> DataSet:
    spec = _read_spec(folder / "spec.json")
    single = folder / Path(spec.csv_filename).name
    if (folder / "train_input.csv").exists() and spec.dataset_format != "single_csv":
        pairs = [
            (
                read_waveform(folder / f"{split}_input.csv"),
                read_waveform(folder / f"{split}_output.csv", allow_real=True),
            )
            for split in _SPLITS
        ]
    elif single.exists():
        x, y = read_pair(single)
        train, validation = (int(len(x.samples) * share) for share in (spec.split_ratios.train, spec.split_ratios.val))
        pairs = [
            (replace(x, samples=x.samples[part]), replace(y, samples=y.samples[part]))
            for part in (slice(train), slice(train, train + validation), slice(train + validation, None))
        ]
    else:
        raise InputError(
            f"{folder} holds neither train_input.csv nor {single.name}, so it is not in OpenDPD's layout. "
            "Name the files with `pa_in` and `pa_out`."
        )

    def described(recording: Recording) -> Recording:
        rate = spec.input_signal_fs or recording.sample_rate_hz
        return replace(recording, sample_rate_hz=rate, bandwidth_hz=spec.bw_main_ch)

    return DataSet([(described(x), described(y)) for x, y in pairs], spec.n_sub_ch or 1)


def folder_files(splits: list[Split], channel: Channel) -> dict[str, bytes]:
    """The files of a folder that `read_folder` reads."""
    spec = {
        "dataset_format": "split_csv",
        "input_signal_fs": channel.sample_rate_hz,
        "bw_main_ch": channel.bandwidth_hz,
        "bw_sub_ch": channel.carrier_hz,
        "n_sub_ch": channel.carriers,
    }
    contents = {"spec.json": json.dumps(spec, indent=2).encode()}
    for name, split in zip(_SPLITS, splits, strict=True):
        contents |= {f"{name}_input.csv": csv_file(split.pa_in), f"{name}_output.csv": csv_file(split.pa_out)}
    return contents
