"""DDPrompt (Mu et al.): ask each kind of question with the trigger sentences that suit it."""

from .fit.fitting import FitProgress
from .router import FitError, TriggerRouter
from .sampler import DDPromptSampler
from .trigger_sampler import TRIGGERS, TriggerSampler

__all__ = [
    "TRIGGERS",
    "DDPromptSampler",
    "FitError",
    "FitProgress",
    "TriggerRouter",
    "TriggerSampler",
]
