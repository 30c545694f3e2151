"""Inferring whether a column holds numbers, dates or strings. The order of its cells makes no difference."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.io import cells, dates, numerals
from tallybayes.io.arrays import matches, to_numpy
from tallybayes.io.cells import NUMBERS, STRINGS, CellFormat, CellType
from tallybayes.io.notation import without_missing

# Up to this share of other cells, a column is numbers or dates with mistakes in it, and not a category.
STRAY_SHARE = 0.05
_LARGEST_EXACT_INTEGER = 2**53
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?$"
_LONGEST_DATE = 80
_FEW_VALUES = 10


def infer_format(column: pa.Array) -> CellFormat:
    """Infer what to read a column's cells as.

    Examples
    --------
    >>> infer_format(pa.array(["2.5 kg", "4 kg", "n/a"]))
    CellFormat(type='number', unit='kg', time_zone='', length=0)
    """
    if pa.types.is_dictionary(column.type):  # declared to be categories
        return STRINGS
    column = cells.unpacked(column)
    if pa.types.is_integer(column.type):
        ends = pc.min_max(column).as_py().values()
        return STRINGS if any(abs(end or 0) > _LARGEST_EXACT_INTEGER for end in ends) else NUMBERS
    if cells.is_number(column.type) or cells.is_duration(column.type):
        return NUMBERS
    if cells.is_date(column.type) or cells.is_period(column.type):
        return CellFormat("date", time_zone=getattr(column.type, "tz", None) or "")
    if not cells.is_text(column.type):
        return STRINGS
    # The usual case in one call, for tables of many columns.
    if pc.all(pc.match_substring_regex(column, _PLAIN_NUMBER)).as_py():
        return NUMBERS
    clipped = pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(column), 0, _LONGEST_DATE).cast(pa.string())
    values, counts = without_missing(clipped).drop_null().value_counts().flatten()
    return _format_of_strings(values, to_numpy(counts))


def format_as(column: pa.Array, cell_type: CellType) -> CellFormat:
    """Infer the unit or time zone of a column whose type is given."""
    column = cells.unpacked(column)
    if (inferred := infer_format(column)).type == cell_type:
        return inferred
    if not cells.is_text(column.type):
        return CellFormat(cell_type)
    values = without_missing(cells.as_text(column)).drop_null().unique()
    if cell_type == "date":
        return CellFormat("date", time_zone=dates.common_time_zone(values))
    return CellFormat("number", "" if numerals.are_numbers(values).any() else numerals.commonest_unit(values))


def _format_of_strings(values: pa.Array, counts: np.ndarray) -> CellFormat:
    if not _nearly_all(matches(values, rf"\d|(?i)^{numerals.INFINITY}$"), counts):
        return STRINGS
    if _are_numbers(values, counts):
        return NUMBERS
    are_dates = dates.are_dates(values)
    if are_dates.any() and _nearly_all(are_dates | dates.are_serials(values), counts):
        return CellFormat("date", time_zone=dates.common_time_zone(values))
    if len(values) < min(
        _FEW_VALUES, counts.sum() / 2
    ):  # such as 4G and 5G, which lose nothing as categories
        return STRINGS
    if _nearly_all(numerals.are_durations(values), counts):
        return NUMBERS
    if unit := numerals.commonest_unit(values):
        bare = numerals.without_unit(values, unit)
        # Among 3k and 12k, a bare 500 is on another scale.
        has_unit = to_numpy(pc.not_equal(bare, values)) | matches(values, "^0$")
        if _nearly_all(has_unit, counts) and _are_numbers(bare, counts):
            return CellFormat("number", unit)
    return STRINGS


def _are_numbers(values: pa.Array, counts: np.ndarray) -> bool:
    if not _nearly_all(numerals.are_numbers(values) | matches(values, f"(?i)^{numerals.INFINITY}$"), counts):
        return False
    if 2 * counts[matches(values, f"^{numerals.BOUND}")].sum() > counts.sum():  # such as <30 and >30
        return False
    long_integers = values.filter(pc.match_substring_regex(values, r"^-?\d{16,}$")).to_pylist()
    if any(abs(int(digits)) > _LARGEST_EXACT_INTEGER for digits in long_integers):
        return False
    padded = matches(values, r"^0\d+$")
    if not padded.any():
        return True
    # Zeros in front mark a code if they are common, or fill every value out to one width, as a postcode's do.
    widths = to_numpy(pc.binary_length(values))
    width = widths[padded].max()
    is_fixed_width = width > 2 and _nearly_all((widths == width) & matches(values, r"^\d+$"), counts)
    return not is_fixed_width and _nearly_all(~padded, counts)


def _nearly_all(fits: np.ndarray, counts: np.ndarray) -> bool:
    fitting = int(counts[fits].sum())
    strays = int(counts[~fits].sum())
    return fitting >= max(1, 3 * strays) and strays <= max(1, STRAY_SHARE * (fitting + strays))
