"""Delimited text, which includes Keysight's CSV exports."""

import re
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dpdgen.arrays import Real
from dpdgen.captures.formats.contents import RATE, Contents, rate_from
from dpdgen.captures.formats.text_layout import BLANKS, Layout, find_layout, numbers
from dpdgen.captures.limits import check_size
from dpdgen.errors import InputError

_HEAD_LINES = 400  # the table must start within these
_LONGEST_LINE = 4096  # 64 characters for each of the most columns that are read
_ROWS_PER_CHUNK = 250_000  # bounds the memory that cells take while they are still text
_SECONDS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "ps": 1e-12}
_COUNTER = re.compile(rf"(?:time|t)(?: (?:in )?({'|'.join(_SECONDS)}))?|index|idx|n|sample(?: ?index)?")
_MICRO = re.compile("[\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}\N{REPLACEMENT CHARACTER}]")  # the last from Windows-1252


def read_text(path: Path) -> Contents:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = list(islice(iter(partial(file.readline, _LONGEST_LINE), ""), _HEAD_LINES))
        if any(len(line) == _LONGEST_LINE for line in head):
            raise InputError(
                "its lines are far too long for a table. Write one sample on each line: a column, not a row."
            )
        layout = find_layout([line.rstrip("\n").replace("\0", "?") for line in head])
    check_size(0, path.stat().st_size // 4)  # a number takes up to four times as much room as text
    with path.open("rb") as raw:  # counting lines is many times quicker than parsing them
        check_size(sum(block.count(b"\n") for block in iter(partial(raw.read, 1 << 22), b"")) - layout.first_row)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for _ in range(layout.first_row):  # pandas' own skipping would be misled by a lone quote in a title
            file.readline()
        chunks = pd.read_csv(
            file,
            sep=r"\s+" if layout.separator == BLANKS else layout.separator,
            decimal=layout.decimal,
            names=range(layout.width + 1),  # one spare, to catch rows that are too long
            index_col=False,
            skipinitialspace=True,
            skip_blank_lines=False,  # so that a row's number gives its line
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
            chunksize=_ROWS_PER_CHUNK,
        )
        parts = []
        for chunk in chunks:
            check_size(chunk.index.stop // 2, chunk.index.stop * len(layout.names) * 8)
            parts.append(_values(chunk, layout))

    contents = Contents()
    for name, value in layout.settings.items():
        contents.add_number(name, value)
    for order, name in enumerate(layout.names.values()):
        column = np.concatenate([part.pop(0) for part in parts])
        contents.add_column(name, column)
        if len(layout.names) > 1 and not np.iscomplexobj(column):
            _note_counter(contents, name, column, may_be_unnamed=order < 2 and len(contents.counters) == order)
    return contents


def _values(chunk: pd.DataFrame, layout: Layout) -> list[NDArray[Any]]:
    """The columns that hold values. A number outside them and the notes shows a damaged row."""
    values = chunk.drop(columns=list(layout.notes)).apply(_parsed)
    incomplete = chunk[values[list(layout.names)].isna().all(axis=1)]
    is_blank = incomplete.astype("string").fillna("").map(str.strip).eq("").all(axis=1)
    values = values.drop(incomplete.index[is_blank])
    for position, column in values.items():
        is_wrong = ~np.isfinite(column) if position in layout.names else column.notna()
        if is_wrong.any():
            row = is_wrong.idxmax()
            cell = chunk.at[row, position]
            found = "a value is missing" if pd.isna(cell) else f"{str(cell)[:40]!r} is not a finite number"
            if position not in layout.names:
                found = "there are more values than in the other rows"
            line = layout.first_row + row + 1
            raise InputError(f"on line {line}, {found} (column {position + 1}). Repair or remove that line.")
    return [values[position].to_numpy(copy=True) for position in layout.names]


def _parsed(cells: pd.Series) -> NDArray[Any]:
    """What pandas left as text is a+bi, or is spelt in an unusual way. NaN stands for whatever is no number."""
    if cells.dtype.kind in "iuf":
        return np.asarray(cells, float)
    texts = cells.astype("string").to_numpy(na_value="").tolist()
    values = np.array(numbers(texts), complex)
    return values if any(text.rstrip(") ").endswith(("i", "j", "I", "J")) for text in texts) else values.real


def _note_counter(contents: Contents, name: str, column: Real, may_be_unnamed: bool) -> None:
    """An index or time column. Time gives the sample rate only where the header states its unit."""
    named = _COUNTER.fullmatch(" ".join(re.findall(r"[a-z0-9]+", _MICRO.sub("u", name).lower())))
    if len(column) < 3 or not (named or (may_be_unnamed and name.startswith("["))):
        return
    steps = np.diff(column)
    if not named and (steps.min() < 0 or column[-1] == column[0]):
        return
    places = np.arange(len(column)) - (len(column) - 1) / 2
    interval = float(places @ (column - column[0]) / (places @ places))  # averages the rounding of every row
    usual = np.median(steps)
    uneven = (steps < 0) | (np.abs(steps - usual) > 0.75 * usual)
    # Too few printed digits make many steps uneven, but keep to a straight line, as missing rows do not.
    is_rounded = uneven.sum() > 10 and np.abs(column - column.mean() - interval * places).max() < 0.6 * steps.max()
    if uneven.any() and not is_rounded:
        raise InputError(
            f"column {name} jumps after sample {uneven.argmax() + 1}, so rows are missing, repeated or out of "
            "order. Export it again."
        )
    contents.counters.add(name)
    if named and named[1] and interval > 0 and not is_rounded:
        contents.add_number(RATE, rate_from(interval * _SECONDS[named[1]]))
