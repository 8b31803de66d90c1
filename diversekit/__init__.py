"""Responses that really differ, and the right one among them, for the fewest tokens."""

from .answers import *
from .candidate import Candidate, Failure, Reply
from .embedder import Embedder, LocalEmbedder
from .errors import *
from .example import Example
from .experiments import *
from .llm import *
from .metrics import *
from .samplers import *
from .samples import Samples
from .usage import Usage, track_usage

import contextlib as _contextlib, importlib as _importlib  # noqa

for _name in ("selection", "ddprompt", "integrations"):
    with _contextlib.suppress(ModuleNotFoundError):
        _package = _importlib.import_module(f".{_name}", __name__)
        globals().update({_n: getattr(_package, _n) for _n in getattr(_package, "__all__", ())})
