"""One reliable, metered request: limits, budget, deadline and retries around a transport."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from .._types.candidate import Reply
from .._types.usage import Usage, record_usage
from ..errors import ConfigError, LLMError, TransientError, UnreachableError
from .budget import Bill, Budget, Charge
from .limits import Limits
from .scope import current_scope
from .transport import Call, Completion, Transport, estimate_tokens

FIRST_BACKOFF_SECONDS = 0.5
MAX_WAIT_SECONDS = 120.0

# What a reply is taken to need when the call sets no `max_tokens`.
_USUAL_REPLY_TOKENS = 256
_LONG_REPLY_TOKENS = 4096


@dataclass
class Dispatcher:
    """Sends the requests of one `LLM`."""

    model: str
    transport: Transport
    limits: Limits
    timeout: float | None = None
    retries: int = 0
    budget: Budget | None = None
    usage: Usage = field(default_factory=Usage)
    _has_answered: bool = False

    async def send(self, call: Call) -> tuple[list[Reply], Usage]:
        """The replies, and the usage of the attempt that gave them."""
        retrying = AsyncRetrying(
            retry=retry_if_exception_type((TransientError, UnreachableError)),
            stop=self._should_give_up,
            wait=self._seconds_to_wait,
            reraise=True,
        )
        return await retrying(self._attempt, call)

    def _should_give_up(self, state: RetryCallState) -> bool:
        # A server that never answered is more likely a wrong address than a restart.
        unknown = isinstance(_error_of(state), UnreachableError) and not self._has_answered
        retries = min(self.retries, 2) if unknown else self.retries
        return state.attempt_number > retries or state.upcoming_sleep > MAX_WAIT_SECONDS

    def _seconds_to_wait(self, state: RetryCallState) -> float:
        asked: float | None = getattr(_error_of(state), "retry_after", None)
        if asked is None:
            backoff: float = FIRST_BACKOFF_SECONDS * 2 ** min(state.attempt_number - 1, 6)
            return backoff * random.uniform(0.5, 1.0)
        if asked <= MAX_WAIT_SECONDS:
            self.pause(asked)
        return asked

    async def _attempt(self, call: Call) -> tuple[list[Reply], Usage]:
        await self.transport.prepare()
        bill = Bill(
            call.n,
            prompt=self._charge(call.estimated_input_tokens, 0, calls=1),
            usual=self._charge(0, call.max_tokens or _USUAL_REPLY_TOKENS),
            longest=self._charge(0, call.max_tokens or _LONG_REPLY_TOKENS),
            priced=self.transport.price(0, 0) is not None,
        )
        try:
            async with self.admit(bill):
                completion = await self._send_billed(replace(call, n=bill.n), bill)
        finally:
            if bill.usage:
                record_usage(bill.usage)
        self._has_answered = True
        if not completion.replies:
            raise TransientError(f"{self.model} answered without any choice.")
        if len(completion.replies) < bill.n:
            self.transport.max_n = min(self.transport.max_n, len(completion.replies))
        return completion.replies, bill.usage or Usage()

    @asynccontextmanager
    async def admit(self, bill: Bill) -> AsyncIterator[None]:
        """Wait for an attempt's turn and hold its cost. At the end, settle as `bill` then says."""
        budgets, outer = self._budgets(bill), current_scope.get().admit
        expected_tokens = bill.prompt.tokens + bill.usual.tokens * bill.n
        async with self.limits.admit(expected_tokens):
            reserved = {}
            try:
                for budget in budgets:
                    bill.n = await budget.reserve(bill.prompt, bill.longest, bill.n)
                    reserved[budget] = bill.prompt + bill.longest * bill.n
                async with outer(bill) if outer else nullcontext():
                    bill.assume_sent()
                    yield
            finally:
                self.limits.add_tokens(bill.charge.tokens - expected_tokens)
                for budget, held in reserved.items():
                    budget.settle(held, bill.charge)
                if bill.usage:
                    self.usage += bill.usage

    def pause(self, seconds: float) -> None:
        """Admit nothing for a while."""
        self.limits.pause(seconds)

    def _budgets(self, bill: Bill) -> list[Budget]:
        scope = current_scope.get()
        budgets = [] if scope.transport else [*filter(None, {self.budget, *scope.budgets})]
        if any(b.usd is not None for b in budgets) and not bill.priced:
            raise ConfigError(
                f"A dollar budget cannot be kept for {self.model}, whose price is unknown. "
                "Give LLM its usd_per_million, or budget tokens or calls."
            )
        return sorted(budgets, key=id)  # One order for all callers, so that none waits on another.

    async def _send_billed(self, call: Call, bill: Bill) -> Completion:
        try:
            completion = await self._send_once(call)
        except ConfigError:  # Refused before anything was sent.
            bill.charge, bill.usage = Charge(), None
            raise
        except LLMError as error:
            if not isinstance(error.__cause__, TimeoutError):
                bill.charge = Charge(calls=1)
            raise
        bill.usage = usage = self._usage_of(completion)
        bill.charge = Charge(usage.cost or 0.0, usage.total_tokens, 1)
        if usage.unmetered_calls:
            written = sum(len(r.text) + len(r.reasoning or "") for r in completion.replies)
            # It may have thought at length without showing it.
            tokens = max(estimate_tokens(written), bill.usual.tokens * call.n)
            bill.charge = bill.prompt + self._charge(0, tokens)
        return completion

    async def _send_once(self, call: Call) -> Completion:
        pieces: list[str] = []
        watch = call.watch

        def keep(piece: str) -> bool:
            pieces.append(piece)
            return watch is not None and watch(piece)

        try:
            async with asyncio.timeout(self.timeout):
                return await self.transport.send(replace(call, watch=keep) if watch else call)
        except (TimeoutError, TransientError, UnreachableError) as error:
            if pieces:  # The watcher has used this text, so a retry could not continue it.
                return Completion([Reply(text="".join(pieces), finish_reason="error")])
            if not isinstance(error, TimeoutError):
                raise
            raise TransientError(
                f"{self.model} did not finish within {self.timeout} s. "
                "Raise timeout, or lower max_tokens or max_concurrency."
            ) from error

    def _usage_of(self, completion: Completion) -> Usage:
        tokens = completion.input_tokens or 0, completion.output_tokens or 0
        return Usage(
            calls=1,
            input_tokens=tokens[0],
            output_tokens=tokens[1],
            cost=completion.cost or self.transport.price(*tokens),
            unmetered_calls=int(completion.output_tokens is None),
        )

    def _charge(self, input_tokens: int, output_tokens: int, calls: int = 0) -> Charge:
        usd = self.transport.price(input_tokens, output_tokens) or 0.0
        return Charge(usd, input_tokens + output_tokens, calls)


def _error_of(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None
