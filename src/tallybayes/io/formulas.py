"""An apostrophe in front of a CSV cell keeps a spreadsheet from running it as a formula. Reading takes it off."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.io.arrays import from_numpy, matches, text_offsets, text_scalar

_FORMULA = r"('*[-=+@\t\r])"  # a cell that looks guarded already needs a guard too, to read back as it was
_PLAIN_NUMBER = r"^[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"


def guarded(cells: pa.Array) -> pa.Array:
    formulas = matches(cells, f"^{_FORMULA}")
    if not formulas.any():
        return cells
    formulas = formulas & ~matches(cells, _PLAIN_NUMBER)
    with_guards = pc.binary_join_element_wise(text_scalar("'"), cells, text_scalar(""))
    return pc.if_else(from_numpy(formulas), with_guards, cells)


def unguarded(cells: pa.Array) -> pa.Array:
    data = np.frombuffer(cells.buffers()[2] or b" ", np.uint8)
    if not (data.take(text_offsets(cells)[:-1], mode="clip") == ord("'")).any():
        return cells
    is_guarded = pc.match_substring_regex(cells, f"^'{_FORMULA}")
    return (
        pc.if_else(is_guarded, pc.binary_replace_slice(cells, 0, 1, ""), cells)
        if is_guarded.true_count
        else cells
    )


def unguarded_text(cell: str) -> str:
    return re.sub(f"^'{_FORMULA}", r"\1", cell)
