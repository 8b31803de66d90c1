"""A configuration as plain JSON, to record it and to notice when it has changed.

Our own objects are described by what their user chose, so that a job outlives a new option or a
reworded default. The user's code is described by a fingerprint of what it does.
"""

import inspect
import re
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, ModuleType
from typing import Any, Literal, TypeAlias

from .digest import digest
from .user_code import attributes_of, behaviour_of, is_users

# Any other parameter may hold a secret, so its text is recorded only as a short hash.
_KNOWN_PARAMETER = re.compile(
    r"stop(_sequences)?|tools|tool_choice|functions|function_call|response_format|prediction"
    r"|reasoning(_effort)?|thinking|effort|verbosity|modalities|audio|service_tier|api_version"
    r"|chat_template(_kwargs)?|guided_\w+|structured_outputs|grammar|bad_words|safety_settings"
    r"|web_search_options|cache_control\w*|allowed_openai_params|additional_drop_params"
    r"|user|custom_llm_provider|aws_region_name|vertex_(project|location)"
)
# These are left out altogether, so that a job resumes with a new key.
KEY_NAME = re.compile(r"(?i)(key|secret|token|password|credentials|headers|authorization)(.?id)?$")
_KEY_NAME_IN_CODE = re.compile(r"(api.?key|secret|password|(api|access|auth).?token)$", re.I)

_Place: TypeAlias = Literal["shown", "parameters", "code"]


def describe(value: Any, *, show_text: bool = False) -> Any:
    """An object or a mapping of generation parameters, to any depth, without any secret.

    A class that should be described by something other than its attributes defines `settings()`.
    """
    return _Walk().over(value, "shown" if show_text else "parameters")


def secrets_in(params: Mapping[str, Any] | None) -> Iterator[str]:
    """The texts that `describe` hides or leaves out."""
    (walk := _Walk()).over(params, "parameters")
    return iter(walk.hidden)


def parts_of(value: Any) -> list[Any]:
    """Every object that `describe` meets in `value`, such as the models in a selector."""
    (walk := _Walk()).over(value, "parameters")
    return [part for part, _ in walk.visited.values()]


class _Walk:
    def __init__(self) -> None:
        self.hidden: list[str] = []
        self.visited: dict[int, tuple[Any, Any]] = {}

    def over(self, value: Any, place: _Place) -> Any:
        if isinstance(value, str) and value and place != "shown":
            self.hidden.append(value)
            return f"<hidden {digest(value)[:4]}>"  # Too short to confirm a guess.
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Mapping):
            return dict(self._items(value, place))
        if isinstance(value, list | tuple):
            return [self.over(item, place) for item in value]
        if isinstance(value, set | frozenset):
            return sorted((self.over(item, place) for item in value), key=str)
        if id(value) not in self.visited:
            self.visited[id(value)] = value, "itself"  # Holding the value keeps its id unique.
            self.visited[id(value)] = value, self._object(value)
        return self.visited[id(value)][1]

    def _items(self, mapping: Mapping[Any, Any], place: _Place) -> Iterator[tuple[str, Any]]:
        for key, item in mapping.items():
            name = key if isinstance(key, str) else str(self.over(key, place))
            is_key = (_KEY_NAME_IN_CODE if place == "code" else KEY_NAME).search(name)
            if is_key and isinstance(item, str | Mapping):
                self.over(item, "code")  # Only to collect its texts.
            elif place == "parameters" and _KNOWN_PARAMETER.fullmatch(name):
                yield name, self.over(item, "shown")
            else:
                yield name, self.over(item, place)

    def _object(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, type | CodeType | partial) or inspect.isroutine(value):
            name = getattr(value, "__qualname__", kind.__name__)
            return f"{name} {digest(self.over(behaviour_of(value), 'code'))[:8]}"
        if inspect.ismethod(getattr(value, "settings", None)):
            settings = value.settings()
        elif _is_ours(kind):
            settings = self._choices(value)
        else:
            settings = attributes_of(value)
        # Our private classes only adapt what the user gave, so their names say nothing.
        described = {} if _is_ours(kind) and kind.__name__[0] == "_" else {"type": kind.__name__}
        if is_users(kind):
            described["code"] = self.over(kind, "code")
        for name, item in settings.items():
            place: _Place = "shown" if _is_ours(kind) else "code"
            described.update(self._items({name: item}, "parameters" if name == "params" else place))
        return described

    def _choices(self, value: Any) -> dict[str, Any]:
        """The public attributes of one of our objects, except defaults and derived traits."""
        arguments, choices = inspect.signature(type(value).__init__).parameters, {}
        styles = {id(style): name for name, style in getattr(value, "styles", {}).items()}
        for name, item in getattr(value, "__dict__", {}).items():
            item = styles.get(id(item), item)
            if name in arguments:
                unchosen = self.over(item, "shown") == self.over(arguments[name].default, "shown")
            else:
                unchosen = hasattr(type(value), name) and isinstance(item, int | None)
            if name[0] != "_" and not unchosen:
                choices[name] = item
        choices.pop("default", None)  # The built-in style whose prompt the user reworded.
        return choices


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "diversekit"
