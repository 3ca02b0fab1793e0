"""Kaldi's nnet3 models, features and tables, on NumPy arrays.

Keywords are the flags of the command-line tools, with underscores for hyphens. Arrays of any real
type and layout go in, and float32 comes out. Every fault raises `Error`.
"""

from ._features import FeatureStream, features
from ._library import Error, version
from ._model import Model, Stream
from ._nnet import Nnet
from ._tables import TableWriter, read_table

__version__ = version()
__all__ = [
    "Error",
    "FeatureStream",
    "Model",
    "Nnet",
    "Stream",
    "TableWriter",
    "features",
    "read_table",
]
