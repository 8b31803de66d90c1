"""One reliable, metered request: limits, budget, deadline and retries around a transport."""

import asyncio
import random
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from .._types.candidate import Reply
from .._types.usage import Usage, record_usage
from .._util.thinking import split_thinking
from .._util.tracing import traced
from ..errors import ConfigError, LLMError, TransientError, UnreachableError
from .budget import USUAL_REPLY_TOKENS, Bill, Budget, Charge, Forecast
from .cache import ReplyCache
from .limits import Limits
from .spans import name_and_provider, show_request, show_response
from .transport import Call, Completion, Transport, estimate_tokens, most_tokens

FIRST_BACKOFF_SECONDS = 0.5
MAX_WAIT_SECONDS = 120.0


@dataclass
class Dispatcher:
    """Sends the requests of one `LLM`."""

    model: str
    transport: Transport
    limits: Limits
    timeout: float | None = None
    retries: int = 0
    usd_per_million: tuple[float, float] | None = None
    """The user's price, which replaces the transport's."""
    budget: Budget | None = None
    usage: Usage = field(default_factory=Usage)
    sending: set[object] = field(default_factory=set)
    """The tasks that have a request in flight, which cancelling them would waste."""
    _forecast: Forecast = field(default_factory=Forecast)
    _has_answered: bool = False

    async def send(self, call: Call) -> tuple[list[Reply], Bill]:
        """The replies, and the bill of the attempt that gave them."""
        attempt = 0
        while True:
            await self.transport.prepare_for(call)
            bill = self._new_bill(call)
            try:
                async with self.admit(bill):
                    return await self._traced(replace(call, n=bill.n), bill, attempt), bill
            except (TransientError, UnreachableError) as error:
                if (seconds := self._seconds_to_wait(error, attempt)) is None:
                    raise
            finally:
                if bill.usage:
                    record_usage(bill.usage)
            await asyncio.sleep(seconds)
            attempt += 1

    async def _traced(self, call: Call, bill: Bill, attempt: int) -> list[Reply]:
        with traced("chat", *name_and_provider(self.model)) as trace:
            if trace:
                show_request(trace, call, attempt)
            replies = await self._attempt(call, bill)
            if trace and bill.usage:
                show_response(trace, replies, bill.usage)
            return replies

    async def _attempt(self, call: Call, bill: Bill) -> list[Reply]:
        """Send `call` once, and write on `bill` what it cost."""
        pieces: list[str] = []
        watch = call.watch

        def keep(piece: str) -> bool:
            pieces.append(piece)
            return watch is not None and watch(piece)

        begun: list[Completion] = []
        if watch or call.raced:
            call = replace(
                call, watch=watch and keep, on_cancel=begun.append if call.raced else None
            )
        self.sending.add(task := asyncio.current_task())
        start = asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout(self.timeout):
                completion = await self.transport.send(call)
        except asyncio.CancelledError:
            if call.raced:
                self._write_losers_bill(bill, *begun)
            raise
        except ConfigError:  # It was refused before anything was sent.
            bill.charge, bill.usage = Charge(), None
            raise
        except (TimeoutError, LLMError) as error:
            if isinstance(error, TimeoutError):  # It may have been writing all that time.
                bill.likely = bill.likely[0], self._forecast.most(bill)[1]
                bill.assume_sent()
            if pieces and isinstance(error, TimeoutError | TransientError | UnreachableError):
                # The watcher has used this text, so a retry could not continue it.
                completion = Completion([Reply(text="".join(pieces), finish_reason="error")])
            elif isinstance(error, TimeoutError):
                raise TransientError(
                    f"{self.model} did not finish within {self.timeout} s. "
                    "Raise timeout, or lower max_tokens or max_concurrency."
                ) from error
            else:
                if not getattr(error, "may_be_billed", False):
                    bill.assume(0, 0)
                raise
        finally:
            self.sending.discard(task)
        self._has_answered = True
        bill.seconds = asyncio.get_running_loop().time() - (completion.sent_at or start)
        self._write_bill(bill, completion)
        if call.n == 1 and not completion.replies:
            raise TransientError(f"{self.model} answered without any choice.")
        return completion.replies[: call.n]

    @asynccontextmanager
    async def admit(self, bill: Bill) -> AsyncIterator[None]:
        """Wait for an attempt's turn and hold its cost. At the end, settle as `bill` then says."""
        budgets, outer = self._budgets(bill), current_scope.get().admit
        expected_tokens = bill.likely[0] + (bill.max_tokens or USUAL_REPLY_TOKENS) * bill.n

        def quote() -> tuple[Charge, Charge]:
            read, written = self._forecast.most(bill)
            return bill.priced(read, 0, calls=1), bill.priced(0, written)

        async with self.limits.admit(expected_tokens):
            reserved = {}
            try:
                for budget in budgets:
                    bill.n, reserved[budget] = await budget.reserve(quote, bill.n)
                async with outer(bill) if outer else nullcontext():
                    bill.likely = self._forecast.likely(bill)
                    bill.assume_sent()
                    yield
            finally:
                self._forecast.observe(bill)  # A Ray worker's attempts are seen only here.
                self.limits.add_tokens(bill.charge.tokens - expected_tokens)
                for budget, held in reserved.items():
                    budget.settle(held, bill.charge)
                if bill.usage:
                    self.count(bill.usage)

    def count(self, usage: Usage) -> None:
        self.usage += usage

    def pause(self, seconds: float) -> None:
        """Admit nothing for a while."""
        self.limits.pause(seconds)

    def _seconds_to_wait(self, error: LLMError, attempt: int) -> float | None:
        """How long to wait before the next attempt, or `None` to give up."""
        asked: float | None = getattr(error, "retry_after", None)
        if asked is not None:
            if asked > MAX_WAIT_SECONDS:
                return None
            self.pause(asked)
        # A server that never answered is more likely a wrong address than a restart.
        unknown = isinstance(error, UnreachableError) and not self._has_answered
        if attempt >= (min(self.retries, 2) if unknown else self.retries):
            return None
        backoff: float = FIRST_BACKOFF_SECONDS * 2 ** min(attempt, 6) * random.uniform(0.5, 1.0)
        return backoff if asked is None else asked

    def _budgets(self, bill: Bill) -> list[Budget]:
        scope = current_scope.get()
        budgets = [] if scope.transport else [*filter(None, {self.budget, *scope.budgets})]
        if any(b.usd is not None for b in budgets) and not bill.usd_per_token:
            raise ConfigError(
                f"A dollar budget cannot be kept for {self.model}, whose price is unknown. "
                "Give LLM its usd_per_million, or budget tokens or calls."
            )
        return sorted(budgets, key=id)  # One order for all callers, so that none waits on another.

    def _new_bill(self, call: Call) -> Bill:
        read = call.estimated_input_tokens  # A long prompt may raise both prices.
        reading, both = self.price(read, 0), self.price(read, 1_000_000)
        prices = (
            None if reading is None or both is None else (reading / read, (both - reading) / 1e6)
        )
        is_off = (
            call.params.get("thinking") is False or call.params.get("reasoning_effort") == "none"
        )
        limit = None if is_off else self.transport.max_output_tokens
        bill = Bill(
            call.n,
            estimate_tokens(call.text),
            most_tokens(call.text),
            call.attachments,
            call.max_tokens,
            limit,
            prices,
        )
        bill.likely = self._forecast.likely(bill)
        return bill

    def _write_bill(self, bill: Bill, completion: Completion) -> None:
        read, written = completion.input_tokens or 0, completion.output_tokens
        bill.thought = any(r.reasoning or split_thinking(r.text)[0] for r in completion.replies)
        if written is None:
            # It may have thought at length without showing it.
            hidden = (
                bill.likely[1] if bill.thinks_up_to else min(bill.likely[1], USUAL_REPLY_TOKENS)
            )
            bill.assume(read or bill.likely[0], _shown(completion) + hidden * bill.n)
            return
        reported = None if self.usd_per_million else completion.cost
        bill.usage = Usage(
            calls=1,
            input_tokens=read,
            output_tokens=written,
            reasoning_tokens=completion.reasoning_tokens,
            cached_tokens=completion.cached_tokens,
            cost=reported or self.price(read, written),
        )
        bill.charge = Charge(bill.usage.cost or 0.0, read + written, 1)
        self._forecast.observe(bill)

    def _write_losers_bill(self, bill: Bill, begun: Completion | None = None) -> None:
        """For a raced call that was cancelled. `begun` is its reply, if billing stopped there."""
        bill.likely = self._forecast.likely(bill)  # The winners have shown how long a reply is.
        if begun and begun.output_tokens is not None:
            self._write_bill(bill, begun)
        elif begun and not bill.thinks_up_to:
            bill.assume(bill.likely[0], _shown(begun))
        else:
            bill.assume_sent()

    def price(self, read: int, written: int) -> float | None:
        if prices := self.usd_per_million:
            return (read * prices[0] + written * prices[1]) / 1e6
        return self.transport.price(read, written)


def _shown(completion: Completion) -> int:
    return estimate_tokens("".join(r.text + (r.reasoning or "") for r in completion.replies))


@dataclass(frozen=True)
class CallScope:
    """Settings for every call in a block, whichever `LLM` makes it."""

    cache: ReplyCache | None = None
    namespace: str = ""
    budgets: tuple[Budget, ...] = ()
    transport: Callable[[Dispatcher], Transport] | None = None
    admit: Callable[[Bill], AbstractAsyncContextManager[None]] | None = None
    """Admits each attempt to a run whose budget and meter are in another process."""
    raced: bool = False


current_scope = ContextVar("diversekit_scope", default=CallScope())  # noqa: B039


@contextmanager
def call_scope(
    *,
    cache: ReplyCache | None = None,
    namespace: str = "",
    budget: Budget | None = None,
    transport: Callable[[Dispatcher], Transport] | None = None,
    raced: bool = False,
) -> Iterator[None]:
    """Apply settings to the calls made in this block, and in the tasks that it starts.

    Args:
        cache: A journal for the replies, so that an interrupted job does not pay twice.
        namespace: Keeps this block's journal entries apart from other blocks'.
        budget: A budget that holds on top of each `LLM`'s own.
        transport: Makes what answers in place of a real model, as in a dry run. No cache, budget
            or rate limit is touched.
        raced: Whether the calls are likely to be cancelled, as in a race.
    """
    outer = current_scope.get()
    token = current_scope.set(
        CallScope(
            cache or outer.cache,
            f"{outer.namespace}/{namespace}" if namespace else outer.namespace,
            (*outer.budgets, budget) if budget else outer.budgets,
            transport or outer.transport,
            outer.admit,
            raced or outer.raced,
        )
    )
    try:
        yield
    finally:
        current_scope.reset(token)
