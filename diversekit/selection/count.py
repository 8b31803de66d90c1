"""The one vote. A reply is one step: it refuses, calls tools, or gives an answer.

So there are up to three rounds: whether to refuse, which tools to call, and which answer.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

from .._types.candidate import Candidate, Failure
from .._types.messages import Prompt, question_of
from .._types.samples import Samples
from .._types.usage import Usage
from .._util.concurrency import call_user
from ..answers import AnswerFormat, Tally, TextAnswer, ToolCallAnswer
from ..answers._parsing.json_values import canonical, parse_json
from ..answers._parsing.refusals import is_refusal
from ..answers.tally import Group, Grouping
from ..answers.tool_call import is_written_call
from ..errors import BudgetExceededError
from .decision import UNSURE, Decision, SelectionError
from .judging import Grade
from .scorers.base import Scorer
from .stopping import Contest, Progress
from .voters import MAJORITY, Ballot, Verdict, Voter

NO_TOOL = "no tool"
"""The action of a reply in words. That of any other is the names of the tools that it calls."""
_LONG = 50_000
"""Characters past which comparing replies, by any format, could hold up the event loop."""

_CALLS, _TEXT = ToolCallAnswer(), TextAnswer()


class _WholeText(AnswerFormat):
    """Compares JSON as data, and other text apart from case, spacing and a full stop."""

    def extract(self, reply: str, question: str = "") -> str | None:
        return reply.strip() or None

    def key(self, answer: Any) -> Hashable:
        data = answer.removeprefix("```json").strip("`\n")
        if data.startswith(("{", "[")):
            with suppress(ValueError):
                return canonical(parse_json(data))
        return _TEXT.key(answer)


_WHOLE_TEXT = _WholeText()


class Steps:
    """Sorts candidates, in draw order, by what they do and then by their answers."""

    def __init__(self, question: str, expect: AnswerFormat | None) -> None:
        self.answers: list[Any] = []
        """Each candidate's answer, or `None`."""
        self.refusals: list[int] = []
        self.unread: list[int] = []
        """Replies in words that give no readable answer. They still neither refuse nor act."""
        self._question = question
        self._expect = expect
        self._reads_calls = isinstance(expect, ToolCallAnswer)
        self.final_format = _WHOLE_TEXT if expect is None or self._reads_calls else expect
        """What compares the replies in words."""
        self._groupings: dict[str, Grouping] = {}

    def groups(self) -> dict[str, list[Group]]:
        """Copies of the groups of equal answers, by action."""
        return {
            action: [Group(g.answer, [*g.members], g.weight) for g in grouping.groups]
            for action, grouping in self._groupings.items()
        }

    def is_free(self, action: str) -> bool:
        """Whether no format reads an action's answers, so that unequal ones may still be alike."""
        return action != NO_TOOL or self.final_format is _WHOLE_TEXT

    def extend(self, wave: Sequence[Candidate]) -> None:
        for candidate in wave:
            self.answers.append(self._cast(candidate, len(self.answers)))

    def _cast(self, candidate: Candidate, position: int) -> Any:
        """Cast a candidate's vote, unless it abstains, and return its answer."""
        text = candidate.text.strip()
        if not candidate.complete and candidate.finish_reason != "refusal":
            return None
        if is_refusal(candidate, self._question):
            self.refusals.append(position)
            return None if self._expect else text or None
        if candidate.tool_calls:
            calls = candidate.answer if self._reads_calls else _CALLS.extract(candidate.message)
            if calls:
                action = " + ".join(sorted({call["name"] for call in calls}))
                self._add(action, _CALLS, calls, position)
            return calls
        fits_schema = self._expect and self._expect.json_schema and candidate.answer is not None
        if not fits_schema and is_written_call(text, self._question):
            return None
        final = (text or None) if self.final_format is _WHOLE_TEXT else candidate.answer
        if final is not None:
            self._add(NO_TOOL, self.final_format, final, position)
        elif text:
            self.unread.append(position)
        return candidate.answer if self._expect else final

    def _add(self, action: str, compared_by: AnswerFormat, answer: Any, position: int) -> None:
        if action not in self._groupings:
            self._groupings[action] = Grouping(compared_by.same)
        self._groupings[action].add(answer, position)


def _words(text: str) -> set[str]:
    pieces = set(text.casefold().split())
    plain = set(filter(str.isalnum, pieces))  # Most are, and the pattern is slow.
    return plain.union(re.findall(r"\w+", " ".join(pieces - plain)))


def most_typical(tied: Sequence[Group], groups: Sequence[Group]) -> Group:
    """Of the `tied`, the first with the highest cosine similarity to all, as sets of words."""
    bags = {g.members[0]: _words(str(g.answer)) or {""} for g in groups}
    totals: dict[str, float] = defaultdict(float)
    for group, bag in zip(groups, bags.values(), strict=True):
        share = group.votes / math.sqrt(len(bag))
        for word in bag:
            totals[word] += share

    def similarity(group: Group) -> float:
        bag = bags[group.members[0]]
        # Rounding keeps float noise from breaking a true tie.
        return round(sum(map(totals.__getitem__, bag)) / math.sqrt(len(bag)), 6)

    return max(tied, key=similarity)


class Count:
    """Takes candidates whose answers have been read, in draw order, and keeps their tally."""

    def __init__(
        self,
        prompt: Prompt,
        expect: AnswerFormat | None,
        scorer: Scorer | None = None,
        voter: Voter = MAJORITY,
        seed: int | None = None,
    ) -> None:
        self.candidates: list[Candidate] = []
        self.scores: list[float | None] = []
        self.steps = Steps(question_of(prompt), expect)
        self.tally = Tally()
        self.scorer_is_down = False
        """Whether further candidates would go unscored: the judge's budget is spent, say."""
        self._prompt, self._scorer, self._voter, self._seed = prompt, scorer, voter, seed
        self._scored: set[int] = set()
        self._score_failures: dict[int, Failure] = {}
        self._contests: list[Contest] = []
        self._compared: Sequence[Group] = ()  # The answers among which likeness breaks a tie.

    async def prepare(self) -> None:
        """Load the scorer's and the voter's models."""
        if self._scorer is not None:
            await self._scorer.prepare()
        await self._voter.prepare()

    async def add(self, wave: Sequence[Candidate]) -> None:
        self.candidates += wave
        self.scores += [None] * len(wave)
        await self._run(self.steps.extend, wave, over=wave)
        groups = self.steps.groups()
        if self._scorer is not None:
            await self._score(self._scorer, groups)
        await self._vote(MAJORITY if self._voter.calls_a_model else self._voter, groups)

    def progress(self, remaining: int) -> Progress:
        """Where the vote stands, for a stop rule."""
        by_count = self._voter.ranks_by == "votes"
        scores = [*self.scores]
        return Progress(self.tally, scores, len(scores), remaining, by_count, self._contests)

    async def winner(self) -> int | None:
        """The position of the winning candidate, if any voted. Call it after the last wave."""
        if not self.tally:
            return None
        tied = [group for group in self._compared if group.weight == self.tally[0].weight]
        if len(tied) > 1:
            typical = await self._run(most_typical, tied, self._compared, over=self.candidates)
            if typical is not self.tally[0]:
                rest = [group for group in self.tally if group is not typical]
                self.tally = Tally.in_order([typical, *rest], self.tally.rounds, by_likeness=True)
        return self.tally[0].best(self.scores)

    async def decide(self, samples: Samples, stop_reason: str) -> Decision:
        """The decision, without its usage, to which deciding may add."""
        if self._scored and {*self.scores} == {None}:
            failures = self._score_failures.values()
            if not any(isinstance(failure.error, BudgetExceededError) for failure in failures):
                cause = next((failure.error for failure in failures), None)
                why = f"{type(cause).__name__}: {cause}" if cause else "It gave None for each."
                raise SelectionError(f"The scorer scored no candidate. {why}") from cause
            await self._vote(MAJORITY, self.steps.groups())
            stop_reason = "unscored"
        elif self._voter.calls_a_model and not await self._ask_the_voter(stop_reason):
            stop_reason = "unscored"
        elif self.scorer_is_down and stop_reason == "ceiling":
            stop_reason = "interrupted"
        if (best := await self.winner()) is None:
            whole = (i for i, candidate in enumerate(self.candidates) if candidate.complete)
            best = self.steps.unread[0] if self.steps.unread else next(whole, 0)
        return Decision(
            answer=self.steps.answers[best] if self.tally else None,
            best=self.candidates[best],
            tally=self.tally,
            scores=self.scores,
            stop_reason=stop_reason,
            samples=samples,
            usage=Usage(),
            score_failures=self._score_failures,
            reasons=self._reasons(),
        )

    async def _ask_the_voter(self, stop_reason: str) -> bool:
        """Take the one vote that costs money. If the budget is spent, the majority stands."""
        # No verdict could outvote the refusals, or keep an unsure stage from handing over.
        if stop_reason == UNSURE or self.tally.refused:
            return True
        groups = self.steps.groups()
        running = [group for own in groups.values() for group in own]
        if self.steps.unread and groups.keys() - {NO_TOOL}:
            running.append(Group.of(None, self.steps.unread))
        try:
            verdict = Verdict(await self._rank(self._voter, running))
        except BudgetExceededError:
            return False
        await self._vote(verdict, groups)
        return True

    def _reasons(self) -> dict[int, str]:
        weights = ((i, group.weight) for group in self.tally for i in group.members)
        # A weight that is some member's score must not lend that member's reason to the rest.
        graded = [*enumerate(self.scores), *(weights if self._voter.calls_a_model else ())]
        return {i: grade.reason for i, grade in graded if isinstance(grade, Grade) and grade.reason}

    async def _score(self, scorer: Scorer, groups: dict[str, list[Group]]) -> None:
        """Score the new candidates, except those whose score could not matter."""
        running = {i for own in groups.values() for group in own for i in group.members}
        if groups.keys() - {NO_TOOL}:
            running.update(self.steps.unread)
        if not (positions := sorted(running - self._scored)):
            return
        self._scored.update(positions)
        wave = [self.candidates[i] for i in positions]
        outcomes = await scorer.attempt(self._prompt, wave, self._seed)
        for position, outcome in zip(positions, outcomes, strict=True):
            if isinstance(outcome, Exception):
                self._score_failures[position] = failure = Failure.from_error(outcome)
                self.scorer_is_down |= failure.scope in ("model", "job")
            else:
                self.scores[position] = outcome

    async def _vote(self, voter: Voter, groups: dict[str, list[Group]]) -> None:
        """Rank the answers, then the actions, and then set the refusals against them all."""
        steps, rounds = self.steps, []
        everyone = [group for own in groups.values() for group in own]
        ranked = finalists = await self._rank(voter, everyone)
        action = next(iter(groups), NO_TOOL)
        if len(groups) > 1 or (action != NO_TOOL and steps.unread):
            actions, answers = await self._rank_actions(voter, groups, ranked)
            if actions:
                rounds, action = [actions], actions[0].answer
                finalists = answers[action]
                losers = [group for other in actions[1:] for group in answers[other.answer]]
                unread = [Group.of(None, actions[0].members)]
                ranked = Tally.in_order([*(finalists or unread), *losers])
        # Two answers are as like each other either way round, so it takes a third to tell.
        by_likeness = len(finalists) > 2 and steps.is_free(action) and not voter.needs_scores
        self._compared = finalists if by_likeness else ()
        self._contests = [Contest.of(finalists, by_likeness), *map(Contest.of, rounds)]
        self.tally = Tally.in_order(ranked, rounds) if rounds else ranked
        if steps.refusals:
            self._count_refusals([i for group in everyone for i in group.members] + steps.unread)

    def _count_refusals(self, others: list[int]) -> None:
        """Refusals win together if they outnumber all the other replies together."""
        refusals, tally = self.steps.refusals, self.tally
        reply, refuse = Group.of("reply", sorted(others)), Group.of("refuse", refusals)
        lead = reply.votes - refuse.votes
        if lead >= 0:
            self.tally = Tally.in_order(tally, [Tally.in_order([reply, refuse]), *tally.rounds])
            self._contests.append(Contest(reply.votes, refuse.votes, lead))
        else:
            winner = Group.of(self.steps.answers[refusals[0]], refusals)
            self.tally = Tally.in_order([winner, *tally], [Tally.in_order([refuse, reply])])
            self._contests, self._compared = [Contest(refuse.votes, reply.votes, -lead - 1)], ()

    async def _rank_actions(
        self, voter: Voter, groups: dict[str, list[Group]], ranked: Tally
    ) -> tuple[Tally, dict[str, Tally]]:
        """The actions from best to worst, and the ranked answers of each.

        The voter sees each action as one group, with all its candidates and its best answer.
        """
        members = {name: [i for g in own for i in g.members] for name, own in groups.items()}
        if self.steps.unread:
            members.setdefault(NO_TOOL, []).extend(self.steps.unread)
        action_of = {i: action for action, own in members.items() for i in own}
        answers: dict[str, list[Group]] = {action: [] for action in members}
        for group in ranked:
            answers[action_of[group.members[0]]].append(group)
        pooled = [
            Group.of(own[0].answer if own else [], sorted(members[action]))
            for action, own in answers.items()
            if own or action not in groups  # The voter may have ruled out all of its answers.
        ]
        weighed = sorted(await self._rank(voter, pooled), key=lambda g: (-g.weight, -g.votes))
        actions = [Group(action_of[g.members[0]], g.members, g.weight) for g in weighed]
        return Tally.in_order(actions), {name: Tally.in_order(own) for name, own in answers.items()}

    async def _rank(self, voter: Voter, groups: list[Group]) -> Tally:
        if not groups:
            return Tally()
        groups.sort(key=lambda group: group.members[0])
        ballot = Ballot(self._prompt, [*self.candidates], groups, [*self.scores], self._seed)
        return await voter.tally(ballot)

    async def _run(self, work: Callable[..., Any], *args: Any, over: Sequence[Candidate]) -> Any:
        if self.steps.final_format.slow or sum(len(c.text) for c in over) > _LONG:
            return await call_user(work, *args)
        return work(*args)
