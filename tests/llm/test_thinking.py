"""The thinking switch, and what is known of how a model marks its thinking."""

from unittest.mock import Mock

import jinja2
import pytest

from diversekit import LLM, ConfigError, Reply
from diversekit.llm.templates import opened_thinking, reasoning_parser
from diversekit.testing import ScriptedLLM

OFF = {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}


@pytest.mark.parametrize(
    ("model", "added"),
    [
        ("hosted_vllm/Qwen/Qwen3-4B", OFF),
        ("openai/my-own-model", OFF),
        ("openai/gpt-6-luna", {"reasoning_effort": "none"}),
        ("openai/gpt-4o-mini", {}),
        ("openrouter/qwen/qwen3-32b", {"reasoning_effort": "none"}),
        ("deepseek/deepseek-flash", {"thinking": {"type": "disabled"}}),
        ("anthropic/claude-haiku-5-5", {"thinking": {"type": "disabled"}}),
        ("ollama", {"think": False}),
        (
            "gemini",
            {
                "generationConfig": {
                    "thinkingConfig": {"thinkingBudget": 0, "includeThoughts": False}
                }
            },
        ),
    ],
)
async def test_one_switch_on_every_route(server, model, added):
    await server.llm(model).complete("Hi")
    await server.llm(model, thinking=False).complete("Hi")
    plain, off = (request.body for request in server.requests)
    assert off == plain | added


@pytest.mark.parametrize(
    "model",
    [
        "openai/gpt-6.1-sol",
        "anthropic/claude-opus-5-5",
        "gemini/gemini-2.5-pro",
        "gemini/gemini-3.8-flash",
        "hosted_vllm/Qwen/Qwen3-4B-Thinking-2507",
        "ollama_chat/gpt-oss:20b",
    ],
)
async def test_a_model_that_must_think_says_so_before_any_call(server, model):
    with pytest.raises(ConfigError, match="cannot switch its thinking off"):
        await server.llm(model, thinking=False).complete("Hi")
    assert not server.requests


async def test_a_dict_and_the_users_template_options_pass_through(server):
    budget = {"type": "enabled", "budget_tokens": 1024}
    await server.llm("anthropic/claude-sonnet-4-5", thinking=budget).complete("Hi")
    await server.llm(thinking=True, chat_template_kwargs={"thinking": 1}).complete("Hi")
    assert server.requests[0].body["thinking"] == budget
    assert server.requests[1].body["chat_template_kwargs"] == {
        "enable_thinking": True,
        "thinking": 1,
    }
    assert LLM("openai/x").params == {}
    with pytest.raises(ConfigError, match="thinking must be"):
        LLM("openai/x", thinking="no")


async def test_a_server_has_to_show_that_it_marks_its_thinking(server):
    llm = ScriptedLLM(
        [Reply(text="So", finish_reason="length"), "<think>Hm</think>A", "Hm</think>A", "A"]
    )
    seen = [llm.marks_thinking]
    for _ in range(4):
        await llm.complete("Hi")
        seen.append(llm.marks_thinking)
    assert seen == [False, False, True, False, False]

    hosted, own = server.llm("anthropic"), server.llm("openai/my-own-model")
    await hosted.enforces_schemas(), await own.enforces_schemas()
    assert (hosted.marks_thinking, own.marks_thinking) == (True, False)
    assert server.llm(thinking=False).marks_thinking
    assert server.llm(chat_template_kwargs={"enable_thinking": False}).marks_thinking
    assert LLM("local/any").marks_thinking


@pytest.mark.parametrize(
    ("prompt", "mark"),
    [("assistant\n<think>\n", "<think>\n"), ("assistant\n<think>\n\n</think>\n\n", ""), ("A:", "")],
)
def test_finds_thinking_that_the_prompt_has_opened(prompt, mark):
    assert opened_thinking(prompt) == mark


@pytest.mark.parametrize(
    ("template", "parser"),
    [
        ("A:", None),
        ("A:<think>", "deepseek_r1"),
        ("A:{% if enable_thinking is false %}<think></think>{% endif %}", "qwen3"),
        ("A:{% if thinking %}<think>{% endif %}", "deepseek_v3"),
        ("{% if enable_thinking is false %}/no_think{% endif %}A:", None),
        ("Think after [THINK]. A:", "mistral"),
    ],
)
def test_the_template_shows_which_parser_vllm_needs(template, parser):
    tokenizer = Mock(chat_template=template, get_vocab=lambda: {"</think>": 1})
    tokenizer.apply_chat_template = lambda _, **options: jinja2.Template(template).render(options)
    assert reasoning_parser(tokenizer) == parser
