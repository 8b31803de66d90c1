"""Ready-made comparisons, which `diversekit run` offers by name."""

from .asking import ASKING
from .ddprompt import DDPROMPT
from .everyday import EVERYDAY
from .recipe import Preset, Recipe, Task
from .suite import Suite, load_task

PRESETS = {"everyday": EVERYDAY, "asking": ASKING, "ddprompt": DDPROMPT}

__all__ = ["PRESETS", "Preset", "Recipe", "Suite", "Task", "load_task"]
