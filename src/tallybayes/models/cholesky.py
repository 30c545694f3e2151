"""Solving with a large positive definite matrix, in blocks.

NumPy has no triangular solve, and SciPy's would add its import to every command's start.
"""

from functools import cached_property

import numpy as np

_BLOCK = 64


class Cholesky:
    """A = L Lᵀ. Raises `LinAlgError` unless A is positive definite. The matrix that is given becomes L."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._root = matrix  # only the blocks below the diagonal are kept
        self._blocks: list[
            tuple[int, int, np.ndarray]
        ] = []  # each with the inverse of L's block on the diagonal
        for start in range(0, len(matrix), _BLOCK):
            end = min(start + _BLOCK, len(matrix))
            panel = matrix[start:, start:end] - matrix[start:, :start] @ matrix[start:end, :start].T
            inverse = np.linalg.inv(np.linalg.cholesky(panel[: end - start]))
            matrix[end:, start:end] = panel[end - start :] @ inverse.T
            self._blocks.append((start, end, inverse))

    def whiten(self, right: np.ndarray) -> np.ndarray:
        """Return L⁻¹ right, in single precision if `right` has that."""
        is_single = right.dtype == np.float32
        root = self._single_root if is_single else self._root
        white = np.empty(right.shape, root.dtype)
        for start, end, inverse in self._blocks:
            rest = right[start:end] - root[start:end, :start] @ white[:start]
            np.matmul(inverse.astype(root.dtype, copy=False), rest, out=white[start:end])
        return white

    @cached_property
    def _single_root(self) -> np.ndarray:
        return self._root.astype(np.float32)

    def solve(self, right: np.ndarray) -> np.ndarray:
        """Return A⁻¹ right."""
        solved = self.whiten(right)
        for start, end, inverse in reversed(self._blocks):
            solved[start:end] = inverse.T @ (solved[start:end] - self._root[end:, start:end].T @ solved[end:])
        return solved

    def inverse(self) -> np.ndarray:
        """Return A⁻¹, from its last block to its first, by Takahashi's equations."""
        whole = np.empty_like(self._root)
        for start, end, inverse in reversed(self._blocks):
            below = self._root[end:, start:end] @ inverse
            column = -(whole[end:, end:] @ below)
            whole[end:, start:end] = column
            whole[start:end, end:] = column.T
            whole[start:end, start:end] = inverse.T @ inverse - below.T @ column
        return whole
