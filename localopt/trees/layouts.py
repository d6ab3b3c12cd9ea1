"""The ways round that parsers store a matrix of arc scores."""

from typing import Literal, get_args

import numpy as np

from localopt.errors import InputError

StatedLayout = Literal["head-dependent", "dependent-head", "root-diagonal"]

CHOICES = """
  "head-dependent"  scores[head, dependent], the root at index 0: the paper, SynJax, spanningtrees
  "dependent-head"  scores[dependent, head], the root at index 0: SuPar, Stanza, hopsparser, AllenNLP
  "root-diagonal"   scores[head, dependent], n x n, the root's arcs on the diagonal: torch-struct"""

_LAYOUTS = get_args(StatedLayout)


def check_layout(layout: object) -> None:
    if layout not in _LAYOUTS:
        raise InputError(f"layout must be one of{CHOICES}")


def head_first(values: np.ndarray, layout: str) -> np.ndarray:
    """A matrix of floats as `[head, dependent]`, with the root at 0. It may be a view of `values`.

    In the layout "dependent-head", the root's row may be left out, so that the shape is n x (n+1).
    """
    if layout == "dependent-head" and values.ndim == 2 and values.shape[1] == len(values) + 1:
        return np.vstack([np.full(values.shape[1], -np.inf), values]).T
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise InputError(f"the matrix is not square: its shape is {values.shape}")
    if layout == "root-diagonal":
        matrix = np.full((len(values) + 1, len(values) + 1), -np.inf, values.dtype)
        matrix[1:, 1:] = values
        matrix[0, 1:] = values.diagonal()
        return matrix
    return values.T if layout == "dependent-head" else values
