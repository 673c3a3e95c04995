"""The papers' batch models, with scikit-learn's `fit` and `predict` conventions.

They take a table of finite numbers, scale it themselves, and do not need scikit-learn.
"""

from stream_elm.batch.density import DensityELM
from stream_elm.batch.elm import ELM
from stream_elm.batch.stacked import StackedELM
from stream_elm.batch.star import StarELM

__all__ = ["ELM", "DensityELM", "StackedELM", "StarELM"]
