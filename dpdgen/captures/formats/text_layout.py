"""Finds the table in the first lines of a text file: its separator, decimal mark, header and settings."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from dpdgen.captures.formats.contents import RATE_NAMES, plain
from dpdgen.captures.formats.names import iq_pairs
from dpdgen.captures.limits import MAX_COLUMNS
from dpdgen.errors import InputError

BLANKS = " "
_SEPARATORS = (";", "\t", "|", ",", BLANKS)  # the first wins a tie, since commas and blanks also occur within values
_SAMPLE_ROWS = 100  # the last lines that were read, which lie below any header
_WORDS = re.compile(r"(?![eij])[^\W\d]|\d[:/]\d|\d-\d+-\d", re.IGNORECASE)  # or a date or time
_FULL_SHARE = 0.75  # %g gives nine values in ten their full length; the shortest exact spelling, under half
_SPELLINGS = {",": ".", "\N{MINUS SIGN}": "-", " +": "+", "+ ": "+", " -": "-", "- ": "-", "+-": "-"}
_SPELLINGS |= {"i": "j", "*j": "j", "jnf": "inf"}
_SETTING = re.compile(r"""[#%\s"]*([A-Za-z][\w ()\[\]]*?)(?<! )["\s,;:=]++([-+\d.,eE]+?)["\s,;]*""")


class Layout(NamedTuple):
    separator: str
    decimal: str
    width: int  # fields in a row, empty ones included
    first_row: int  # lines before the first sample
    names: dict[int, str]  # of the columns that hold values, by position; "[k]" where the file gives none
    notes: set[int]  # positions of the other columns that have a heading, or words in the first row
    settings: dict[str, float]  # from `name, value` lines above the table


def numbers(cells: list[str]) -> list[complex | None]:
    """Real or `a+bi` values with either decimal mark. They are respelt as one text, which is many times quicker."""
    text = "\0".join(cells).lower()
    for spelt, meant in _SPELLINGS.items():
        while all(character in text for character in spelt) and spelt in text:  # one character is quick to find
            text = text.replace(spelt, meant)
    text = re.sub(r"j(?<![\d.]j)", "?", text)  # a lone I is a heading, not the imaginary unit
    text = re.sub(r"\([^j\0]*+(?!j)", "?", text)  # brackets round a real value are an accountant's minus
    return [_complex(cell) for cell in text.split("\0")[: len(cells)]]


def _complex(text: str) -> complex | None:
    try:
        return complex(text)
    except ValueError:
        return None


def find_layout(lines: list[str]) -> Layout:
    titles = {plain(re.split(r"[,;\t]", line)[0]) for line in lines}
    if "data" in titles and titles & {"startfrequency", "rbw"}:
        raise InputError("it is a spectrum trace, which has no phase. Export I/Q data instead.")
    separator = max(_SEPARATORS, key=lambda separator: _score(lines[-_SAMPLE_ROWS:], separator))
    rows = [_fields(line, separator) for line in lines]
    filled, count = _commonest_row(rows[-_SAMPLE_ROWS:])
    if not count:
        raise InputError(
            "no rows of numbers were found. It must be UTF-8 text with I and Q columns or a+bi values, "
            "separated by commas, semicolons, tabs or spaces."
        )
    if filled[-1] >= MAX_COLUMNS:
        raise InputError(f"it has more than {MAX_COLUMNS} columns. Write one sample on each line.")
    first = next(index for index, row in enumerate(rows) if _filled(row) == filled)
    values = [row[position] for row in rows[first + 1 :] for position in filled if position < len(row)]
    _refuse_digit_groups(values, separator)

    stated = [match.groups() for match in map(_SETTING.fullmatch, lines[:first]) if match]
    settings = {plain(name): value.real for name, text in stated if (value := numbers([text])[0]) is not None}
    header = _header(rows[:first], rows[first], filled)
    if "xdelta" in settings and not iq_pairs(header):  # the last line of Keysight's header names no columns
        header = []
    is_headed = bool(header) or "xdelta" in settings
    if not is_headed and _is_numbering(rows[first]) and _is_pandas_header(rows[first], first + 1, values):
        first += 1
    names: dict[int, str] = {}
    for order, position in enumerate(filled):
        name = header[position].lstrip("#% ") if header else ""
        names[position] = f"{name}[{order}]" if not name or name in names.values() else name
    decimal = "," if any("," in field for field in values) else "."
    width = filled[-1] + 1 if separator == BLANKS else max(line.count(separator) for line in lines[first:]) + 1
    notes = {position for row in (header, rows[first]) for position, field in enumerate(row) if field} - set(filled)
    return Layout(separator, decimal, min(width, MAX_COLUMNS), first, names, notes, settings)


def _fields(line: str, separator: str) -> list[str]:
    if separator == BLANKS:  # a unit or a comment mark is no column of its own
        fields = [field.strip('"') for field in re.sub(r"^[#%]|\s+(?=[(\[][a-zA-Z])", "", line).split()]
    else:
        fields = [field.strip() for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _numeric(row: list[str]) -> tuple[int, ...]:
    return tuple(position for position, value in enumerate(numbers(row)) if value is not None)


def _filled(row: list[str]) -> tuple[int, ...]:
    """The positions of the values, or nothing if the row is no sample. Words may stand beside I and Q."""
    positions = _numeric(row)
    others = [field for position, field in enumerate(row) if field and position not in positions]
    return positions if not others or (len(positions) > 1 and all(map(_WORDS.search, others))) else ()


def _commonest_row(rows: list[list[str]]) -> tuple[tuple[int, ...], int]:
    counts = Counter(filter(None, map(_filled, rows)))
    return max(counts.items(), key=lambda item: (item[1], len(item[0])), default=((), 0))


def _score(lines: list[str], separator: str) -> float:
    rows = [_fields(line, separator) for line in lines]
    filled, count = _commonest_row(rows)
    later = [field for row in rows if _filled(row) for field in row[1:]]
    # Fields that betray a cut through one value: "0,051" at its comma, or "1 +2i" at its space.
    torn = {",": r"0\d+", BLANKS: r"[-+][\d.,]+([eE][-+]?\d+)?[ij]"}.get(separator)
    if torn and any(re.fullmatch(torn, field) for field in later):
        return 0
    return count * (1.5 if len(filled) > 1 else 1)


def _is_numbering(row: list[str]) -> bool:
    labels = [field for field in row if field]
    return labels == [str(index) for index in range(len(labels))]


def _is_pandas_header(row: list[str], line: int, values: list[str]) -> bool:
    """Unnamed columns get the header 0,1 from pandas. It is no sample if the other rows are spelt another way."""
    if len(row) == 1:  # a first sample of zero is common, but pandas puts complex values in brackets
        return any(value.startswith("(") for value in values)
    # Only a format such as %g writes a sample as 0,1. It drops trailing zeros, and most values use all its digits.
    mantissas = [re.split("[eE]", value)[0].lstrip("+-") for value in values]
    digits = [len(re.sub(r"\D", "", mantissa).lstrip("0")) for mantissa in mantissas]
    if not values or any(re.search(r"[.,]\d*0$", mantissa) for mantissa in mantissas):
        return bool(values)
    if any(mantissa.isdigit() for mantissa in mantissas) or digits.count(max(digits)) > _FULL_SHARE * len(digits):
        raise InputError(
            f"line {line}, {' '.join(row)}, may be the first sample or the numbers of the columns. If it is a sample, "
            "put a line of names such as I,Q above it. If not, remove it."
        )
    return True


def _header(rows: list[list[str]], sample: list[str], filled: tuple[int, ...]) -> list[str]:
    """The row above the table that names its columns. A damaged first sample is not taken for a title."""
    above = [(line, row) for line, row in enumerate(rows, 1) if row and plain(row[0]) not in RATE_NAMES]
    named = [(line, row) for line, row in above if len(row) > filled[-1] and iq_pairs(row)]
    for line, row in above[above.index(named[-1]) + 1 :] if named else above[-1:]:
        if _numeric(row) and not _is_numbering(row) and (named or not _is_title(row, len(sample))):
            raise InputError(f"line {line} is not a complete row of numbers: {row}. Repair or remove it.")
    if named:
        return named[-1][1]
    last = above[-1][1] if above else []
    return last if len(last) == len(sample) and not _numeric(last) else []


def _is_title(row: list[str], width: int) -> bool:
    """A count, a setting such as `Gain,20`, or words of another width than the table's."""
    if 0 in _numeric(row):
        return len(row) == 1 and row[0].isdigit()
    is_name = re.fullmatch(r"[#%\s]*[^\W\d][\w ()\[\]]*[:=]?", row[0]) and plain(row[0]) not in ("na", "null", "none")
    return bool(is_name or (row[0] and len(row) != width))


def _refuse_digit_groups(values: list[str], separator: str) -> None:
    """Counts such as 12.345 among plain ones such as 987 may be in thousands or may be fractions."""
    for mark in ",." if separator != "," else ",":
        marked = [value for value in values if mark in value]
        grouped = all(re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}", value) for value in marked)
        if len(marked) > 3 and grouped:
            raise InputError(
                f"in values such as {marked[0]}, the {mark!r} may mark either decimals or thousands. "
                "Save it without thousands separators, or with more decimals."
            )
