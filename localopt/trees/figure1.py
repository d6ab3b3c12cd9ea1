"""The name under which the released versions' docs give the reference counter."""

from localopt.trees.first_order.figure1 import count_by_figure1

__all__ = ["count_by_figure1"]
