"""What each adapter adds to one vote, async and sync: python -m tests.benchmarks.adapters

Every model answers at once, in process, and always the same, so a vote of five draws three.
A builder gives a `Runner`, whose two functions each answer `QUESTION` once and return the text.
"""

import argparse
import asyncio
import gc
import time
from collections.abc import Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from statistics import median

from diversekit import ParallelSampler, SelfConsistency, register_litellm
from diversekit.llm.litellm.route import load_litellm
from diversekit.testing import ScriptedLLM

QUESTION, ANSWER, N = "What is 9 + 9?", "The answer is 18.", 5
MESSAGES = [{"role": "user", "content": QUESTION}]


@dataclass
class Runner:
    run: Callable[[], Awaitable[str]]
    run_sync: Callable[[], str] | None


def runner(call, call_sync, text):
    async def run():
        return text(await call())

    return Runner(run, call_sync and (lambda: text(call_sync())))


@asynccontextmanager
async def bare_selector(llm=None):
    selector = SelfConsistency(ParallelSampler(llm or ScriptedLLM(ANSWER)))
    yield runner(
        lambda: selector.select(QUESTION, N),
        lambda: selector.select_sync(QUESTION, N),
        lambda decision: decision.best.text,
    )


@asynccontextmanager
async def litellm_provider(llm=None, *, vote=True):
    """Without `vote`, a custom provider that does nothing, which shows LiteLLM's own share."""
    litellm = load_litellm()
    register_litellm("bench", SelfConsistency(ParallelSampler(llm or ScriptedLLM(ANSWER))), N)

    class Instant(litellm.CustomLLM):
        def completion(self, **request):
            return litellm.ModelResponse(choices=[{"message": {"content": ANSWER}}])

        async def acompletion(self, **request):
            return self.completion()

    if not vote:
        litellm.custom_provider_map.append({"provider": "instant", "custom_handler": Instant()})
        litellm.utils.custom_llm_setup()
        litellm.register_model({"instant/bench": {"litellm_provider": "instant", "mode": "chat"}})
    name = "diversekit/bench" if vote else "instant/bench"
    yield runner(
        lambda: litellm.acompletion(name, MESSAGES),
        lambda: litellm.completion(name, MESSAGES),
        lambda response: response.choices[0].message.content,
    )


@asynccontextmanager
async def langchain_model(model=None, *, vote=True):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    from diversekit.integrations.langchain import VotingChatModel

    class Instant(BaseChatModel):
        _llm_type = property(lambda self: "instant")

        def _generate(self, messages, stop=None, **kwargs):
            return ChatResult(generations=[ChatGeneration(message=AIMessage(ANSWER))])

        async def _agenerate(self, messages, stop=None, **kwargs):
            return self._generate(messages)

    model = model or Instant()
    model = VotingChatModel(model, N) if vote else model
    yield runner(
        lambda: model.ainvoke(QUESTION), lambda: model.invoke(QUESTION), lambda reply: reply.content
    )


@asynccontextmanager
async def pydantic_ai_model(model=None, *, vote=True):
    from pydantic_ai import ModelRequest, ModelResponse, TextPart
    from pydantic_ai.direct import model_request, model_request_sync
    from pydantic_ai.models.function import FunctionModel

    from diversekit.integrations.pydantic_ai import VotingModel

    async def instant(messages, info):
        return ModelResponse([TextPart(ANSWER)])

    model = model or FunctionModel(instant)
    model = VotingModel(model, N) if vote else model
    messages = [ModelRequest.user_text_prompt(QUESTION)]
    yield runner(
        lambda: model_request(model, messages),
        lambda: model_request_sync(model, messages),
        lambda response: response.text,
    )


@asynccontextmanager
async def mcp_tool(llm=None):
    """The real client and server, joined in memory. The client has no synchronous side."""
    from mcp import Client

    from diversekit.integrations.mcp import mcp_server

    async with Client(mcp_server(llm or ScriptedLLM(ANSWER))) as client:
        yield runner(
            lambda: client.call_tool("voted_answer", {"prompt": QUESTION, "n": N}),
            None,
            lambda result: result.structured_content["response"],
        )


BUILDERS = {
    "bare selector": bare_selector,
    "LiteLLM provider": litellm_provider,
    "LiteLLM, no vote": lambda: litellm_provider(vote=False),
    "LangChain model": langchain_model,
    "LangChain, no vote": lambda: langchain_model(vote=False),
    "Pydantic AI model": pydantic_ai_model,
    "Pydantic AI, no vote": lambda: pydantic_ai_model(vote=False),
    "MCP tool": mcp_tool,
}


async def cpu_ms(built, calls, rounds=5):
    """The process's CPU time per call, async and sync, as the median of some rounds."""

    async def run_async():
        return {await built.run() for _ in range(calls)}

    async def run_sync():
        return await asyncio.to_thread(lambda: {built.run_sync() for _ in range(calls)})

    figures = []
    for run in (run_async, run_sync) if built.run_sync else (run_async,):
        times = []
        for _ in range(rounds + 1):
            gc.collect()
            start = time.process_time()
            assert await run() == {ANSWER}
            times.append((time.process_time() - start) / calls * 1000)
        figures.append(median(times[1:]))  # The first round warms up.
    return figures


async def main(calls):
    print(f"{'CPU ms per call':<22}{'async':>8}{'sync':>8}")
    for name, build in BUILDERS.items():
        async with build() as built:
            print(f"{name:<22}" + "".join(f"{ms:>8.2f}" for ms in await cpu_ms(built, calls)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200)
    asyncio.run(main(parser.parse_args().calls))
