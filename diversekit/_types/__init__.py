"""The data that passes between the parts."""

from .candidate import Candidate, Failure, Reply
from .example import Example
from .samples import Samples
from .usage import Usage, track_usage

__all__ = ["Candidate", "Example", "Failure", "Reply", "Samples", "Usage", "track_usage"]
