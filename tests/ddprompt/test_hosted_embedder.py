import pytest
from aiohttp import web

from diversekit import (
    AuthError,
    Budget,
    BudgetExceededError,
    ConfigError,
    HostedEmbedder,
    TransientError,
    TriggerRouter,
    track_usage,
)
from diversekit.llm.dispatch import call_scope
from diversekit.testing import ScriptedTransport
from tests.server import Received, Refusal, Server

from .world import GOOD, embed, examples, fit


class EmbeddingServer(Server):
    async def _handle(self, request):
        body = await request.json()
        self.requests.append(received := Received(body, dict(request.headers), 1, False))
        fault = self.fault(received)
        if isinstance(fault, Refusal):
            return web.json_response({"error": {"message": fault.message}}, status=fault.status)
        rows = enumerate(embed(body["input"]).tolist()[fault == "short" :])
        data = [{"object": "embedding", "index": i, "embedding": row} for i, row in rows]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), len(body["input"]))
        return web.json_response(
            {"object": "list", "model": "m", "data": data[::-1], "usage": usage}
        )

    def embedder(self, provider="hosted_vllm", **options):
        return HostedEmbedder(f"{provider}/text-embedding-3-small", api_base=self.url, **options)


@pytest.fixture
def server():
    with EmbeddingServer() as running:
        yield running


@pytest.mark.parametrize("provider", ["hosted_vllm", "openai"])
async def test_batches_are_retried_ordered_and_metered(server, provider, monkeypatch):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "sk-not-for-this-server")
    server.faults(Refusal(503))
    async with server.embedder(provider, batch_size=2, usd_per_million=1e6) as embedder:
        with track_usage() as meter:
            vectors = await embedder.embed(list(GOOD))
    assert vectors.argmax(axis=1).tolist() == [0, 1, 2]
    assert (vectors**2).sum(axis=1) == pytest.approx(1)
    assert meter.usage == embedder.usage
    assert (len(server.requests), meter.usage.calls, meter.usage.cost) == (3, 3, 3)
    assert "sk-not" not in str([received.headers for received in server.requests])


async def test_an_echoed_key_is_not_in_the_error(server):
    server.faults(Refusal(401, "bad key sk-secret-123"))
    async with server.embedder(api_key="sk-secret-123") as embedder:
        with pytest.raises(AuthError) as caught:
            await embedder.embed(["apples"])
    assert "sk-secret" not in f"{caught.value} {embedder!r}"


async def test_a_short_answer_a_spent_budget_and_a_dry_run(server):
    server.faults("short")
    async with server.embedder(retries=0, budget=Budget(calls=1)) as embedder:
        with pytest.raises(TransientError, match="one vector for each"):
            await embedder.embed(list(GOOD))
        with pytest.raises(BudgetExceededError):
            await embedder.embed(list(GOOD))
        with call_scope(transport=ScriptedTransport("")), pytest.raises(ConfigError, match="dry"):
            await embedder.embed(list(GOOD))
    assert len(server.requests) == 1


async def test_a_resumed_fit_does_not_embed_twice(server, tmp_path):
    async with server.embedder() as embedder:
        for _ in range(2):
            router = await fit(data=examples(8), embedder=embedder, journal=tmp_path / "journal")
        assert len(server.requests) == 1
        router.save(tmp_path / "router.json")
        loaded = TriggerRouter.load(tmp_path / "router.json", embedder=embedder)
        assert set((await loaded.route("coins")).triggers) == set(GOOD["coins"])
