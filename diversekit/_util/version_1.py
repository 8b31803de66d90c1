"""How files of format version 1 described a job, rebuilt from today's objects.

They recorded class names and attributes as release 0.1.0 had them, and a samples file kept only a
hash of that. So a rename elsewhere needs an entry here; `tests/released` shows when.
"""

import inspect
from collections.abc import Mapping
from typing import Any

from .describe import KEY_NAME, describe
from .digest import digest

_FORMER_NAMES = {"DefaultListStyle": "NumberedListStyle"}
_MODEL = "expect llm style follow_up"
_ATTRIBUTES = {
    "ModelSampler": _MODEL,
    "TriggerSampler": f"{_MODEL} triggers default_n independent",
    "DDPromptSampler": f"{_MODEL} triggers default_n independent router pick",
    "PlannedSampler": "expect writer planner",
    "DistinctSampler": "expect sampler key threshold embedder default_n",
    "MixtureSampler": "expect samplers shares default_n keeps_frequencies",
    "Template": "text first keep_repeats tag",
    "_Reworded": "default wording keep_repeats",
    "BestOfN": "sampler scorer voter stop min_wave",
    "Strategy": "method n options",
}
_DEFAULT_EMBEDDER = {
    "type": "LocalEmbedder",
    "name": "sentence-transformers/all-MiniLM-L6-v2",
    "device": None,
}

# Built-in prompts that have been reworded since, and that counted as part of a job.
PAPER_ONE = """\
Work through this problem and write one solution.

Problem: {question}

Put the whole solution between <Solution> and </Solution>. Give your reasoning first, and close \
with "The answer is" and the final answer."""

PAPER_ANOTHER = """\
Below are a problem and the solutions written so far. Work through the problem and write one more \
solution. It may reach the same answer, but it has to differ from all of them.

Problem: {question}

Solutions so far:

{seen}

Reply in this form and add nothing else:
<New Solution> [reasoning] The answer is [answer]. </New Solution>"""

PAPER_LIST = """\
Work through this problem and write several solutions that differ from one another.

Problem: {question}

Reply in this form and add nothing else:
<Solution 1> [reasoning] The answer is [answer]. </Solution 1>
...
<Solution N> [reasoning] The answer is [answer]. </Solution N>"""


def describe_as_version_1(value: Any) -> Any:
    """What `describe` gave in 0.1.0. It may hold secrets, so it is only ever compared."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {
            str(name): describe_as_version_1(item)
            for name, item in value.items()
            if not (KEY_NAME.search(str(name)) and isinstance(item, str | Mapping))
        }
    if isinstance(value, list | tuple | set | frozenset):
        items = [describe_as_version_1(item) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=str)
    if code := getattr(value, "__code__", None):
        constants = [item for item in code.co_consts if isinstance(item, str | int | float)]
        return f"{value.__qualname__} {digest(constants, code.co_names)[:8]}"
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__qualname__
    name = type(value).__name__
    return {"type": _FORMER_NAMES.get(name, name), **describe_as_version_1(_attributes(value))}


def _attributes(value: Any) -> Any:
    if type(value).__name__ == "_FunctionEmbedder":
        return {"name": value.name}
    listed = (_ATTRIBUTES.get(kind.__name__) for kind in type(value).__mro__)
    names = next(filter(None, listed), "").split()
    if not names and hasattr(value, "settings"):
        return value.settings()
    public = {name for name in getattr(value, "__dict__", {}) if name[0] != "_"}
    if names and type(value).__module__.startswith("diversekit."):
        # An option that came later counts only if it is in use, and then makes another job.
        public &= describe(value).keys() & inspect.signature(type(value)).parameters.keys()
    attributes = {name: getattr(value, name) for name in [*names, *public]}
    if getattr(value, "_default_embedder", False):
        attributes["embedder"] = _DEFAULT_EMBEDDER
    return attributes | _built_in_then(value)


def _built_in_then(value: Any) -> dict[str, Any]:
    """The attributes that the library chose for the user, where it now chooses otherwise."""
    if getattr(value, "_has_default_planner", False):
        return {
            "planner": describe_as_version_1(value.planner) | {"style": {"type": "CompactStyle"}}
        }
    paper = getattr(value, "styles", {}).get("paper")
    if paper and value.style is paper:
        kept = _ATTRIBUTES["Template"].split()
        then = {"type": "Template"} | {name: getattr(paper, name) for name in kept}
        is_list = any(kind.__name__ == "EnumerationSampler" for kind in type(value).__mro__)
        wording = {"text": PAPER_LIST if is_list else PAPER_ONE}
        if paper.first:
            wording = {"text": PAPER_ANOTHER, "first": PAPER_ONE}
        return {"style": then | wording}
    return {}
