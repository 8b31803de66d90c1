import asyncio
import json
import logging
import subprocess
import sys

import pytest
from click.testing import CliRunner
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from diversekit import AuthError, Cascade, NumberAnswer, ParallelSampler, SelfConsistency
from diversekit._util.tracing import CONTENT, CONTENT_VARIABLE
from diversekit.cli import main
from diversekit.testing import ScriptedLLM

from .server import Choice, Refusal

QUESTION = "How many quokkas?"


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    monkeypatch.delenv(CONTENT_VARIABLE, raising=False)
    return exporter.get_finished_spans


def everything_in(spans, caplog):
    records = [record.getMessage() for record in caplog.records if record.name == "diversekit"]
    return " ".join([*(span.to_json() for span in spans()), *records])


async def vote(server):
    answers = "The answer is 7771.", Choice("A wombat", "length"), "The answer is 7772."
    server.script(*answers, "The answer is 7771.")
    async with server.llm(temperature=0.5, usd_per_million=(1, 1)) as llm:
        sampler = ParallelSampler(llm, expect=NumberAnswer())
        return await SelfConsistency(sampler, stop=None).select(QUESTION, 3)


async def test_a_vote_is_a_tree_of_spans_with_its_drops_and_its_tally(server, spans):
    decision = await vote(server)
    first, second, drawing, selection = spans()
    assert [span.name for span in (first, drawing, selection)] == [
        "chat test-model",
        "invoke_workflow ParallelSampler",
        "invoke_workflow SelfConsistency",
    ]
    assert first.parent == second.parent == drawing.context
    assert (drawing.parent, first.kind) == (selection.context, trace.SpanKind.CLIENT)
    assert all(
        {"gen_ai.operation.name", "gen_ai.provider.name"} <= {*s.attributes} for s in spans()
    )
    assert first.attributes["gen_ai.request.temperature"] == 0.5
    assert first.attributes["gen_ai.response.finish_reasons"] == ("stop", "length", "stop")
    written = sum(span.attributes["gen_ai.usage.output_tokens"] for span in (first, second))
    assert written == decision.usage.output_tokens
    assert [event.attributes["cause"] for event in drawing.events] == ["cut_off"]
    assert selection.attributes["diversekit.tally.votes"] == (2, 1)
    assert selection.attributes["diversekit.cost_usd"] == decision.usage.cost


async def test_a_cascade_holds_its_stages_and_a_race_marks_its_losers(spans):
    async def cheap(call):
        return str(call.draw[2]) if call.draw[2] else await asyncio.Future()

    first = SelfConsistency(ParallelSampler(ScriptedLLM(cheap)), n=3, spare=1)
    await Cascade([first, SelfConsistency(ParallelSampler(ScriptedLLM("7")), n=1)]).select(QUESTION)
    *_, cascade = spans()
    stages = [span for span in spans() if span.parent == cascade.context]
    assert [span.attributes["diversekit.stop_reason"] for span in stages] == ["unsure", "ceiling"]
    assert cascade.attributes["diversekit.stage"] == 1
    [loser] = [span for span in spans() if "diversekit.cancelled" in span.attributes]
    assert loser.name == "chat scripted"


async def test_content_is_left_out_unless_it_is_asked_for(server, spans, caplog, monkeypatch):
    content = ("quokkas", "wombat", "is 7771")
    caplog.set_level(logging.DEBUG, "diversekit")
    await vote(server)
    assert "dropped 1 cut_off" in caplog.text
    assert "votes [2, 1]" in caplog.text
    assert not [text for text in content if text in everything_in(spans, caplog)]
    assert "diversekit.tally.answers" not in spans()[-1].attributes

    caplog.set_level(CONTENT, "diversekit")
    await vote(server)
    assert all(text in caplog.text for text in content)
    assert not any("quokkas" in span.to_json() for span in spans())

    monkeypatch.setenv(CONTENT_VARIABLE, "true")
    await vote(server)
    [message] = json.loads(spans()[-3].attributes["gen_ai.input.messages"])
    assert message["role"] == "user"
    assert message["parts"][0]["content"].startswith(QUESTION)
    assert json.loads(spans()[-1].attributes["diversekit.tally.answers"]) == [7771, 7772]


async def test_no_key_appears_even_where_a_server_echoes_it(server, spans, caplog, monkeypatch):
    monkeypatch.setenv(CONTENT_VARIABLE, "true")
    caplog.set_level(CONTENT, "diversekit")
    server.faults(Refusal(500, "sk-test-key"), Refusal(401, "sk-test-key or my-other-secret"))
    async with server.llm(extra_headers={"X-Pass": "my-other-secret"}, pin="a-third-one") as llm:
        with pytest.raises(AuthError):
            await ParallelSampler(llm).sample(QUESTION, 1)
    errors = [span.attributes["error.type"] for span in spans()]
    assert errors == ["TransientError", "AuthError", "AuthError"]
    assert not any(span.status.is_ok for span in spans())
    shown = everything_in(spans, caplog)
    assert "retry 1" in shown
    assert not [key for key in ("sk-test-key", "my-other-secret", "a-third-one") if key in shown]


async def test_a_stream_leaves_its_reader_outside_the_span(spans):
    async with ParallelSampler(ScriptedLLM("Hi", max_n=1)).stream(QUESTION, 2) as stream:
        async for _ in stream:
            assert not trace.get_current_span().is_recording()
    assert len(spans()) == 3


def test_nothing_is_imported_for_a_program_that_does_not_trace():
    program = (
        "import sys, diversekit, diversekit.testing as t;"
        "diversekit.ParallelSampler(t.ScriptedLLM('Hi')).sample_sync('Q', 2);"
        "assert 'opentelemetry' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("times", [0, 1, 2])
def test_verbose_shows_the_calls_and_then_their_text(server, times):
    model = ["-m", "hosted_vllm/x", "--api-base", f"{server.url}/v1"]
    result = CliRunner().invoke(main, ["select", QUESTION, *model, *["--verbose"] * times])
    assert ("x: sending" in result.stderr) == (times >= 1)
    assert (QUESTION in result.stderr) == (times == 2)
    assert "sending" not in result.stdout
    assert not logging.getLogger("diversekit").isEnabledFor(logging.DEBUG)
