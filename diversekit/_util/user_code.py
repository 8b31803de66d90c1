"""Looks into a user's function or object: how to call it, and what decides its results."""

import dis
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ..errors import ConfigError

_MUTATORS = {"append", "appendleft", "add", "extend", "insert", "update", "setdefault", "pop"}


def behaviour_of(value: Any) -> Any:
    """What decides the results of a callable. Its place in a file and its comments do not."""
    if isinstance(value, CodeType):
        steps = (s for s in dis.get_instructions(value) if s.opname != "NOP")
        return [
            (s.opname, value.co_consts[s.arg or 0] if s.opcode in dis.hasconst else s.argval)
            for s in steps
        ]
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, type):
        members = {n: m for c in value.__mro__[::-1] if is_users(c) for n, m in vars(c).items()}
        state = _state(*_methods(value))
        return {
            name: _unwrapped(member)
            for name, member in members.items()
            if not (name.startswith(("__", "_abc_")) or name in state)
            or name == "__call__"
            or (inspect.isfunction(member) and is_users(member) and "init__" not in name)
        }
    if not isinstance(value, FunctionType):  # A bound method, a built-in or a cached function.
        function = value.__func__ if isinstance(value, MethodType) else None
        return function, getattr(value, "__self__", None), getattr(value, "__wrapped__", None)
    code, used = value.__code__, {}
    for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            used[name] = cell.cell_contents
    if not is_users(value):  # Perhaps a decorator around the user's function.
        return {name: item for name, item in used.items() if callable(item)}
    names, read = _names(code), {s.argval for s in _steps(code) if s.opname == "LOAD_GLOBAL"}
    used |= {name: value.__globals__[name] for name in read & value.__globals__.keys()}
    for name, item in list(used.items()):
        if isinstance(item, ModuleType) and is_users(item):
            used[name] = {n: member for n, member in vars(item).items() if n in names}
        elif isinstance(item, type) and is_users(item) and name != "__class__":
            # An object that is yet to be made has no attributes to stand for its constructor.
            used[name] = item, [getattr(item, n, None) for n in ("__init__", "__post_init__")]
    state = _state(code)
    inputs = {name: used[name] for name in used.keys() - state}
    return code, value.__defaults__, value.__kwdefaults__, inputs


def attributes_of(value: Any) -> dict[str, Any]:
    """What configures an object of the user's or of another library."""
    kind = type(value)
    if is_users(kind):
        methods = _methods(kind)
        used, state = set().union(*map(_names, methods)), _state(*methods)
        slots = {name: getattr(value, name, None) for name in getattr(kind, "__slots__", ())}
        return {
            name: item
            for name, item in (getattr(value, "__dict__", {}) | slots).items()
            if (name[0] != "_" or name in used or name == "_value_")
            and name not in state
            and not isinstance(getattr(kind, name, None), cached_property)
        }
    if isinstance(value, re.Pattern):
        return {"pattern": value.pattern, "flags": value.flags}
    if hasattr(value, "__dict__"):  # A client or a model holds much that changes as it works.
        plain = (str, int, float, tuple)
        return {n: v for n, v in vars(value).items() if n[0] != "_" and isinstance(v, plain)}
    text = repr(value)  # Paths, dates, arrays and the like.
    return {} if " at 0x" in text or isinstance(value, Iterator) else {"value": text}


def _state(*functions: CodeType) -> set[str]:
    """The names that some code itself changes, such as a counter or a memo: they are no setting."""
    state = set()
    for code in functions:
        steps = list(_steps(code))
        read = {step.argval for step in steps if step.opname == "LOAD_ATTR"}
        # In `self.memo[key] = 1` and `self.log.append(1)`, all steps start at the same column.
        changes = {
            _start(step)
            for step in steps
            if step.opname == "STORE_SUBSCR"
            or (step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in _MUTATORS)
        }
        state |= {
            step.argval
            for step in steps
            if step.opname == "STORE_GLOBAL"
            or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
            or (step.opname == "STORE_ATTR" and step.argval in read)
            or (_start(step) in changes and step.opcode in dis.hasname + dis.hasfree)
        }
    return state


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _steps(inner)


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _names(code: CodeType) -> set[str]:
    return {step.argval for step in _steps(code) if step.opcode in dis.hasname}


def _methods(kind: type) -> list[CodeType]:
    members = (_unwrapped(m) for c in kind.__mro__ if is_users(c) for m in vars(c).values())
    return [m.__code__ for m in members if inspect.isfunction(m) and "init__" not in m.__name__]


def _unwrapped(member: Any) -> Any:
    """The function in a property, or in a static or class method."""
    if isinstance(member, cached_property):
        return member.func
    return member.fget if isinstance(member, property) else getattr(member, "__func__", member)


def is_users(value: Any) -> bool:
    """Whether a function, class or module is neither ours, nor Python's, nor installed."""
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    package = name.partition(".")[0]
    installed = package in sys.stdlib_module_names or "-packages" in path
    return package != "diversekit" and not installed


def arguments_of(role: str, function: Callable[..., Any], *forms: list[str]) -> list[str]:
    """The first of these lists of arguments that `function` can be called with."""
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # Some built-ins have no signature.
        return forms[0]
    for form in forms:
        try:
            signature.bind(*form)
        except TypeError:
            continue
        # A function of (groups) has left out the scores, and does not mean a ballot.
        if form is forms[0] or not signature.parameters.keys() & forms[0]:
            return form
    wanted = " or ".join(f"({', '.join(form)})" for form in forms)
    raise ConfigError(f"{role} must take {wanted}, not {signature}.")
