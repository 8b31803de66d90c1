"""A vote or a cascade as plain data: the calls that make it, to store or to print as Python."""

import copy
import inspect
from collections.abc import Iterable, Mapping
from keyword import iskeyword
from typing import Any, TypeAlias

from .._util.describe import secrets_in
from .._util.export import plain
from .._util.storage import StrPath, read_document, write_document
from ..answers import SchemaAnswer
from ..answers.format import AnswerFormatLike
from ..answers.registry import FORMATS, describe_format
from ..errors import ConfigError, StorageError
from ..llm import LLM
from ..llm.transport import checked_params
from ..samplers import ParallelSampler
from .cascade import Cascade
from .engine import SelfConsistency
from .stopping import Confident, Decided

Blueprint: TypeAlias = dict[str, Any]
"""A class's name under `"type"`, and the arguments that differ from its defaults."""

_VERSION = 1
_WIDTH = 72
_PARTS: list[Any] = [Cascade, SelfConsistency, ParallelSampler, Confident, Decided, SchemaAnswer]
_CLASSES: dict[str, Any] = {kind.__name__: kind for kind in (*_PARTS, *FORMATS.values())}
"""All that a file can ask for, beside a model."""
_NESTED = ("stages", "sampler", "llm", "expect", "stop")
_OWN_FORMAT = {"type": "your own"}


def save_selector(selector: SelfConsistency | Cascade, path: StrPath) -> None:
    """Write a vote over `ParallelSampler`, or a cascade of such votes, to a JSON file.

    The file has each model's name, address, price and parameters. It has no key and no code.
    """
    write_document(path, "selector", _VERSION, {"selector": blueprint_of(selector)})


def load_selector(
    path: StrPath,
    models: Iterable[LLM] = (),
    *,
    expect: AnswerFormatLike | None = None,
    **options: Any,
) -> SelfConsistency | Cascade:
    """The selector that `save_selector` wrote.

    Args:
        path: The file.
        models: Each stands in for the saved model of its name, with its own address, key,
            price and limits. The saved parameters, such as `temperature`, still hold. Of several
            with one name, the one that is most like the saved model is taken.
        expect: Replaces the saved answer format. A format of your own has to be given again.
        **options: For each of the other models, as for `LLM`, such as `budget` or `cache`.
            A generation parameter here replaces the saved one, for every model.
    """
    document, given = read_document(path, "selector", _VERSION), [*models]
    unused = {llm.model for llm in given}

    def model(saved: Blueprint) -> LLM:
        def likeness(llm: LLM) -> int:
            return sum(saved.get(k) == v for k, v in plain(_model_blueprint(llm)).items())

        unused.discard(name := saved["model"])
        namesakes = [llm for llm in given if llm.model == name]
        if (lacks := saved.get("lacks")) and not namesakes:
            raise ConfigError(
                f"{path} does not hold the {', '.join(lacks)} of {name}, which could be code or "
                f"a key. Pass that model in models, or with --model."
            )
        route = {key: saved[key] for key in saved.keys() & {"api_base", "usd_per_million", "batch"}}
        fresh = LLM(name, **route | options)
        llm = copy.copy(max(namesakes, key=likeness, default=fresh))
        llm.params = llm.params | checked_params(saved["params"]) | fresh.params
        return llm

    def build(part: Any, role: str) -> Any:
        if role == "expect" and expect is not None:
            return expect
        if part == _OWN_FORMAT:
            raise ConfigError(f"{path} was saved with a format of your own. Pass it as expect.")
        if part is None or isinstance(part, list):
            return part and [build(stage, role) for stage in part]
        if role == "llm":
            return model(part)
        arguments = {k: build(v, k) if k in _NESTED else v for k, v in part.items()}
        return _CLASSES[arguments.pop("type")](**arguments)

    try:
        selector = build(document["selector"], "selector")
        if not isinstance(selector, SelfConsistency | Cascade):
            raise TypeError("It is not a vote or a cascade.")
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        if isinstance(error, ConfigError):
            raise
        raise StorageError(f"{path} does not describe a selector: {error!r:.200}") from error
    if unused:
        raise ConfigError(f"{path} does not use the model {min(unused)}.")
    return selector


def blueprint_of(part: Any, role: str = "selector") -> Any:
    """The `Blueprint` of a selector, or of the part that is its argument `role`."""
    kind = type(part)
    if part is None or kind is list:
        return part and [blueprint_of(stage) for stage in part]
    if isinstance(part, LLM):
        return _model_blueprint(part)
    if role == "expect" and describe_format(part) is None:
        return _OWN_FORMAT
    if kind not in _CLASSES.values():
        raise _unsavable(kind.__name__)
    blueprint = {"type": kind.__name__}
    for name, parameter in inspect.signature(kind).parameters.items():
        value, default = getattr(part, name), parameter.default
        if name == "style":
            if value is not part.styles[default]:
                raise _unsavable("another style")
        elif value != default and not type(value) is type(default) is Decided:
            blueprint[name] = blueprint_of(value, name) if name in _NESTED else value
    return blueprint


def _model_blueprint(llm: LLM) -> Blueprint:
    route = {name: value for name, value in llm.route.items() if value is not ...}
    if isinstance(bases := route.get("api_base"), list | tuple) and len(bases) == 1:
        route["api_base"] = bases[0]
    params = {name: v for name, v in llm.params.items() if not any(secrets_in({name: v}))}
    lacks = sorted((llm.route.keys() - route.keys()) | (llm.params.keys() - params.keys()))
    return {"model": llm.model, **route, "params": params} | ({"lacks": lacks} if lacks else {})


def _unsavable(what: str) -> ConfigError:
    return ConfigError(
        f"A selector with {what} cannot be saved: only SelfConsistency over a plain "
        "ParallelSampler with a built-in stop rule, and a Cascade of those."
    )


def as_python(selector: SelfConsistency | Cascade) -> str:
    """A program that makes the same selector, under the name `selector`."""
    names: set[str] = set()
    variables: dict[str, str] = {}

    def call(kind: str, first: list[str], named: Mapping[str, str]) -> str:
        names.add(kind)
        rest = (
            f"{key}={text}"
            if key.isidentifier() and not iskeyword(key)
            else f"**{{{key!r}: {text}}}"
            for key, text in named.items()
        )
        arguments = [*first, *rest]
        if len(line := f"{kind}({', '.join(arguments)})") <= _WIDTH:
            return line
        return "\n    ".join([f"{kind}(", *(f"{argument}," for argument in arguments)]) + "\n)"

    def assign(stem: str, source: str) -> str:
        if source not in variables:
            number = sum(name.startswith(stem) for name in variables.values())
            variables[source] = f"{stem}{number + 1}" if number else stem
        return variables[source]

    def write(part: Any, role: str) -> str:
        if part is None or part == _OWN_FORMAT:
            return "your_format" if part else "None"
        if role == "stages":
            return f"[{', '.join(assign('vote', write(stage, 'vote')) for stage in part)}]"
        own = dict(part)
        if role == "llm":
            lacks = f"  # Add its {', '.join(own.pop('lacks'))}." if "lacks" in own else ""
            lacks = lacks.encode("unicode_escape").decode()  # No name may end the comment.
            model, params = repr(own.pop("model")), own.pop("params")
            named = {key: repr(value) for key, value in (own | params).items()}
            return assign("llm", call("LLM", [model], named) + lacks)
        kind = own.pop("type")
        named = {k: write(v, k) if k in _NESTED else repr(v) for k, v in own.items()}
        first = [named.pop(key) for key in ("stages", "sampler", "llm") if key in named]
        source = call(kind, first, named)
        return assign(role, source) if role in ("sampler", "selector") else source

    write(blueprint_of(selector), "selector")
    lines = (f"{name} = {source}" for source, name in variables.items())
    return "\n".join([f"from diversekit import {', '.join(sorted(names))}", "", *lines])
