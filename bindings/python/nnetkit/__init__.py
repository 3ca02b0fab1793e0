"""Speech recognition with Vosk's and Kaldi's models; their networks, features and tables.

Keywords are the flags of the command-line tools, with underscores for hyphens. Arrays of any real
type and layout go in, and float32 comes out. Every fault raises `Error`.
"""

from ._features import FeatureStream, features
from ._fine_tune import FineTuning, fine_tune
from ._library import Error, version
from ._model import Model, Stream
from ._nnet import Nnet
from ._speech import (
    AlignedWord,
    Alternative,
    Recognition,
    Recognizer,
    Sentence,
    SpeechModel,
    Utterance,
    Word,
)
from ._tables import TableWriter, read_table

__version__ = version()
__all__ = [
    "AlignedWord",
    "Alternative",
    "Error",
    "FeatureStream",
    "FineTuning",
    "Model",
    "Nnet",
    "Recognition",
    "Recognizer",
    "Sentence",
    "SpeechModel",
    "Stream",
    "TableWriter",
    "Utterance",
    "Word",
    "features",
    "fine_tune",
    "read_table",
]
