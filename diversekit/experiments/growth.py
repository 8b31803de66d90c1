"""How a run builds on the earlier ones in its folder: which results hold, and which replies serve.

Results are derived from replies, so a changed strategy is simply run again. It finds its replies in
the folder wherever its requests are the same as before.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from .._types.example import Example
from .._types.messages import Message, append_to_question, rewrite_question
from .._util import version_1
from .._util.describe import describe, parts_of
from .._util.digest import digest
from .._util.journal import described, first_change
from ..llm import LLM
from ..llm.litellm.transport import LiteLLMTransport
from ..llm.local.transport import LocalTransport
from ..samplers.styles.paper import PAPER_ENUMERATION, PAPER_ITERATIVE, PAPER_PARALLEL
from .experiment import Experiment, Strategy

_CAPS = ("max_tokens", "max_completion_tokens")
_REWORDED = (
    (PAPER_PARALLEL, version_1.PAPER_ONE),
    (PAPER_ENUMERATION, version_1.PAPER_LIST),
    (PAPER_ITERATIVE, version_1.PAPER_ANOTHER),
)


@dataclass(frozen=True)
class StandIns:
    """Names the earlier requests whose replies can serve a request that has changed a little."""

    caps: tuple[int, ...] = ()
    """Former values of `max_tokens`."""
    instructions: tuple[str, ...] = ()
    """What former answer formats added to the question."""
    instruction: str | None = None
    """What the strategy's format adds now."""
    from_version_1: bool = False
    """Whether release 0.1.0, which worded the paper's prompts otherwise, began the folder."""

    def __call__(
        self, prompt: list[Message], params: Mapping[str, Any]
    ) -> Iterator[tuple[list[Message], Mapping[str, Any]]]:
        name = next((name for name in _CAPS if name in params), _CAPS[0])
        lower = [{**params, name: cap} for cap in self.caps if cap < params.get(name, cap + 1)]
        yield from ((prompt, each) for each in lower)
        wordings = [self._with(former, prompt) for former in self.instructions]
        if self.from_version_1:
            wordings.append(rewrite_question(prompt, _in_former_words))
        for worded in wordings:
            if worded != prompt:
                yield from ((worded, each) for each in (params, *lower))

    def _with(self, former: str, prompt: list[Message]) -> list[Message]:
        if not self.instruction:
            return append_to_question(prompt, former)
        return [
            message | {"content": text.replace(self.instruction, former)}
            if isinstance(text := message.get("content"), str)
            else message
            for message in prompt
        ]


def _in_former_words(text: str) -> str:
    for style, former in _REWORDED:
        pieces = [re.split(r"\{\w+\}", each) for each in (style.text, former)]
        if text.startswith(pieces[0][0]):
            for now, then in zip(*pieces, strict=True):
                text = text.replace(now, then, 1)
    return text


@dataclass(frozen=True)
class Trial:
    """One strategy on one question."""

    strategy: str
    index: int
    example: Example
    tag: int | str = 0
    """Names the question in seeds and among the folder's replies, wherever it stands."""
    pool: str = ""
    """Strategies with one pool share their replies."""
    stand_ins: StandIns = StandIns()
    key: str = ""


class Plan:
    """An experiment's trials, given the header and the questions that its folder has so far."""

    def __init__(
        self, experiment: Experiment, stored: Mapping[str, Any], questions: Iterable[Example] = ()
    ) -> None:
        self.experiment, self._stored = experiment, stored
        self.config = described(experiment.config)
        self._unkeyed = bool(stored) and "pools" not in stored
        self._old = [*questions] if self._unkeyed else []
        # Release 0.1.0 named a question by its position, and gave each strategy a pool of its own.
        numbered = {tag: at for at, tag in enumerate(_tags(self._old))}
        self._positions: dict[str, int] = stored.get("positions", numbered)
        then = stored.get("config", {})
        pools = stored.get("pools", {name: name for name in then.get("strategies", ())})
        self._servers = dict(stored.get("servers", {}))
        self._pools = _pools(experiment.strategies, pools, self._servers)
        self._races = {
            n for n, s in self.config["strategies"].items() if any(values_in(s, "spare"))
        }
        self._tags = [self._positions.get(tag, tag) for tag in _tags(experiment.examples)]
        self._questions = [*map(self._question_key, self._tags, experiment.examples)]
        self._strategies = {
            name: digest(name, settings, _prices(experiment.strategies[name]))[:16]
            for name, settings in _by_strategy(self.config).items()
        }
        instructions = {*map(_built_in, experiment.strategies.values())}
        self._seen: dict[str, list[Any]] = stored.get("seen") or {
            "caps": [*_caps(then)],
            "instructions": [*values_in(then, "instruction")],
        }
        self._caps = _former_caps(experiment.strategies, self._seen["caps"])
        self._former = StandIns(
            instructions=tuple(sorted({*self._seen["instructions"]} - instructions)),
            from_version_1=bool(self._positions),
        )
        self._seen = {
            "caps": sorted({*self._seen["caps"], *_caps(self.config)}),
            "instructions": sorted(filter(None, {*self._seen["instructions"], *instructions})),
        }

    def trial(self, name: str, index: int) -> Trial:
        expect = (strategy := self.experiment.strategies[name]).sampler.expect
        instruction = expect.instruction if expect else None
        stand_ins = replace(self._former, caps=self._caps[name], instruction=instruction)
        if expect is None or expect.instruction != _built_in(strategy):
            stand_ins = replace(stand_ins, instructions=())  # The user chose these words.
        example, key = self.experiment.examples[index], self._key(name, index)
        # A race is about which replies come first, which a replay cannot show.
        pool = f"race {name}" if name in self._races else self._pools[name]
        return Trial(name, index, example, self._tags[index], pool, stand_ins, key)

    def header(self) -> dict[str, Any]:
        experiment = self.experiment
        return {
            "config": self.config,
            "name": experiment.examples.name,
            "models": {
                name: [*dict.fromkeys(llm.model for llm in _models(strategy))]
                for name, strategy in experiment.strategies.items()
            },
            "baseline": experiment.baseline or next(iter(experiment.strategies)),
            "overheads": {what: usage.model_dump() for what, usage in experiment.overheads.items()},
            "notes": [*experiment.notes],
            "former_instructions": self._former.instructions,
            "clusters": experiment.clusters and experiment.clusters.model_dump(),
            "paper": experiment.paper,
            "trials": digest(self._questions, self._strategies),
            "pools": self._pools,
            "servers": self._servers,
            "seen": self._seen,
            "positions": self._positions,
        }

    def changes(self) -> list[str]:
        """In words, how strategies differ from those that had their names before."""
        if not self._stored:
            return []
        then, changed = _by_strategy(self._stored["config"]), defaultdict(list)
        for name, now in self._as_stored.items():
            if name in then and (change := first_change(then[name], now)):
                changed[change].append(name)
        return [f"{', '.join(names)}: {change}" for change, names in changed.items()]

    def keyed(self, line: dict[str, Any]) -> dict[str, Any]:
        """A stored result. One of release 0.1.0 gets its key here, if it still holds."""
        if not self._unkeyed or line["strategy"] not in self._unchanged:
            return line
        index = self._index_of_tag.get(line["question"])
        if index is None:
            return line
        then, now = self._old[line["question"]], self.experiment.examples[index]
        same = str(then.golds) == str(now.golds)
        return line | {"key": self._key(line["strategy"], index)} if same else line

    def index_of(self, key: str) -> int | None:
        """Where the question of a result now stands, if this run asks for that result."""
        strategy, _, question = key.partition("-")
        return self._index_of_key.get(question) if strategy in self._strategies.values() else None

    def _key(self, name: str, index: int) -> str:
        return f"{self._strategies[name]}-{self._questions[index]}"

    def _question_key(self, tag: int | str, example: Example) -> str:
        graded_by = (example.golds, example.row if self.experiment.grader else None)
        return digest(tag, ascii(graded_by))[:16]

    @cached_property
    def _index_of_key(self) -> dict[str, int]:
        return {key: index for index, key in enumerate(self._questions)}

    @cached_property
    def _index_of_tag(self) -> dict[int | str, int]:
        return {tag: index for index, tag in enumerate(self._tags)}

    @cached_property
    def _as_stored(self) -> dict[str, Any]:
        """Today's strategies, in the words of the release that wrote the header."""
        return _by_strategy(described(self.experiment.config, self._stored["version"]))

    @cached_property
    def _unchanged(self) -> set[str]:
        then = _by_strategy(self._stored["config"])
        return {name for name, s in self._as_stored.items() if not first_change(then.get(name), s)}


def _tags(examples: Iterable[Example]) -> Iterator[str]:
    """Each copy of a repeated question is a question of its own."""
    copies: Counter[str] = Counter()
    for example in examples:
        copies[key := example.key[:16]] += 1
        yield f"{key}.{copies[key]}"


def _by_strategy(config: Mapping[str, Any]) -> dict[str, Any]:
    """All that decides each strategy's result on a question."""
    shared = {k: v for k, v in config.items() if k not in ("questions", "strategies")}
    return {name: shared | settings for name, settings in config["strategies"].items()}


def values_in(settings: Any, *names: str) -> Iterator[Any]:
    """What is set under any of these names, at any depth."""
    if isinstance(settings, dict):
        yield from (settings[name] for name in names if settings.get(name))
    if isinstance(settings, dict | list):
        for inner in settings.values() if isinstance(settings, dict) else settings:
            yield from values_in(inner, *names)


def _caps(settings: Any) -> set[int]:
    return {cap for cap in values_in(settings, *_CAPS) if isinstance(cap, int)}


def _former_caps(
    strategies: Mapping[str, Strategy], seen: Iterable[int]
) -> dict[str, tuple[int, ...]]:
    """For each strategy, the earlier limits on tokens whose replies it may take, highest first.

    A limit that this run still gives the same model and parameters is left out: it is a rival.
    """
    in_use: dict[str, set[int]] = defaultdict(set)
    uncapped = defaultdict(list)
    for name, strategy in strategies.items():
        for llm in _models(strategy):
            params = describe({**llm.params, **(strategy.options.get("params") or {})})
            key = digest(llm.model, {k: v for k, v in params.items() if k not in _CAPS})
            in_use[key] |= _caps(params)
            uncapped[name].append(key)
    highest_first = sorted(seen, reverse=True)
    return {
        name: tuple(c for c in highest_first if any(c not in in_use[k] for k in uncapped[name]))
        for name in strategies
    }


def _built_in(strategy: Strategy) -> str | None:
    """The instruction of a strategy's answer format, unless the user worded it."""
    expect = strategy.sampler.expect
    return expect.instruction if expect and expect.instruction == type(expect).instruction else None


def _models(strategy: Strategy) -> list[LLM]:
    return [part for part in parts_of(strategy) if isinstance(part, LLM)]


def _pools(
    strategies: Mapping[str, Strategy], earlier: Mapping[str, str], servers: dict[str, str]
) -> dict[str, str]:
    """Each strategy's pool. They all share one, unless two give one name to different models.

    Args:
        strategies: Those of this run.
        earlier: The pools of earlier runs' strategies, which keep them even on another server.
        servers: Where each pool's models were last served. It is brought up to date.
    """
    pools, sources = dict(earlier), dict[str, set[object]]()

    def fits(pool: str, llms: list[LLM], may_move: bool) -> bool:
        for llm in llms:
            place, server = f"{pool}/{llm.model}", _server(llm)
            if _source(llm) not in sources.get(place, [_source(llm)]):
                return False
            if not (may_move or place in sources or servers.get(place, server) == server):
                return False
        return True

    for name in sorted(strategies, key=lambda name: name not in earlier):
        llms, sampler = _models(strategies[name]), strategies[name].sampler
        # With several models, `diversekit run` calls its "vote" "vote (model)".
        own = [name, name.partition(" (")[0]]
        alike = [other for other, strategy in strategies.items() if strategy.sampler is sampler]
        known = (other for other in [*own, *alike, *pools] if other in pools)
        fitting = (pools[other] for other in known if fits(pools[other], llms, other in own))
        pools[name] = next(fitting, f"{name} {len({*pools.values()})}")
        for llm in llms:
            sources.setdefault(place := f"{pools[name]}/{llm.model}", set()).add(_source(llm))
            servers[place] = _server(llm)
    return pools


def _server(llm: LLM) -> str:
    return digest(llm.cache_identity)[:8]


def _source(llm: LLM) -> object:
    """What tells apart models of one name: the server, a batch, or a transport of the user's."""
    transport = llm._dispatcher.transport
    is_ours = isinstance(transport, LiteLLMTransport | LocalTransport)
    return llm.cache_identity, llm.batch, None if is_ours else id(transport)


def _prices(strategy: Strategy) -> list[object]:
    return [llm._dispatcher.usd_per_million for llm in _models(strategy)]
