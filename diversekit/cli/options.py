"""The options that several commands share."""

import functools
import json
import os
import re
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, cast

import click
from click.core import ParameterSource

from ..answers.registry import FORMATS
from ..llm import LLM, Budget
from ..samplers import ParallelSampler
from ..selection import load_selector
from ..selection.cascade import stages_of
from .output import logging_to_stderr, note

DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
KEY_VARIABLE = "DIVERSEKIT_API_KEY"


class _ModelName(click.types.StringParamType):
    envvar_list_splitter = "\n"  # The name of a folder may have spaces.


_MODEL_OPTIONS = (
    click.option(
        "--model",
        "-m",
        type=_ModelName(),
        multiple=True,
        envvar="DIVERSEKIT_MODEL",
        show_envvar=True,
        help=f"A LiteLLM model name, NAME@URL, or local/ID. By default {DEFAULT_MODEL}.",
    ),
    click.option(
        "--api-base",
        multiple=True,
        metavar="URL",
        help=f"The server; repeat it for replicas. Put its key, if any, in {KEY_VARIABLE}.",
    ),
    click.option(
        "--price",
        type=(click.FloatRange(min=0), click.FloatRange(min=0)),
        multiple=True,
        metavar="IN OUT",
        help="Dollars for a million tokens, in place of LiteLLM's. Give one for each -m.",
    ),
    click.option("--temperature", type=float, help="Not sent unless given."),
    click.option("--max-tokens", type=int, help="The most tokens in one reply."),
    click.option("--thinking/--no-thinking", default=None, help="By default, as the model does."),
    click.option("--param", multiple=True, metavar="NAME=VALUE", help="Any other model parameter."),
    click.option("--rpm", type=int, help="The most requests a minute."),
    click.option("--tpm", type=int, help="The most tokens a minute."),
    click.option("--max-concurrency", type=int, help="The most requests in flight. By default 64."),
    click.option("--timeout", type=float, help="Seconds for one request. By default 600."),
    click.option("--cache", type=click.Path(dir_okay=False), help="Keep replies in this file."),
    click.option("--budget-usd", type=float, help="Stop at this many dollars."),
    click.option("--budget-tokens", type=int, help="Stop at this many tokens."),
    click.option("--budget-calls", type=int, help="Stop at this many requests."),
    click.option(
        "--batch", is_flag=True, help="Half the price, within a day: OpenAI, Azure, Anthropic."
    ),
    click.option("--verbose", "-v", count=True, help="Log each call. Twice: with its text too."),
)
_SETTINGS = (
    "temperature",
    "max_tokens",
    "thinking",
    "rpm",
    "tpm",
    "max_concurrency",
    "timeout",
    "cache",
)

expect_option = click.option(
    "--expect",
    type=click.Choice(list(FORMATS)),
    callback=lambda context, option, name: name and FORMATS[name](),
    help="The kind of final answer to ask for and read.",
)
seed_option = click.option("--seed", type=int, help="Makes the draws repeatable.")
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Count the requests and the dollars, and send nothing."
)
spare_option = click.option(
    "--spare",
    type=click.IntRange(min=0),
    help="Race: keep this many more replies in flight, and cancel those not needed.",
)
agreement_option = click.option(
    "--agreement",
    type=click.FloatRange(0, 1),
    multiple=True,
    # One number holds for every stage that hands over, as it does in `Cascade`.
    callback=lambda context, option, given: given[0] if len(given) == 1 else given or None,
    help="With several -m, the share of replies that must agree, or the next model is asked. By "
    "default 1. Give one for each model to let the last decline.",
)
selector_option = click.option(
    "--selector",
    "saved",
    metavar="FILE",
    help="Vote as `diversekit tune` saved it. A -m then gives its model an address, key and price.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def with_options(command: Callable[..., None], options: Sequence[Any]) -> Callable[..., None]:
    for option in reversed(options):
        command = option(command)
    return command


def models_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that describe models, and pass the command the `llms`, one for each `-m`.

    They have the same settings, and share one budget. With `selector_option`, the command gets
    the `saved` selector, and its models as `llms`.
    """

    @functools.wraps(command)
    def with_llms(
        model: tuple[str, ...], api_base: tuple[str, ...], param: tuple[str, ...], **rest: Any
    ) -> None:
        batch = rest.pop("batch")
        context, saved, prices = click.get_current_context(), rest.get("saved"), rest.pop("price")
        context.with_resource(logging_to_stderr(rest.pop("verbose"), batch))
        if saved and context.get_parameter_source("model") is ParameterSource.ENVIRONMENT:
            model = ()
        names = model or ([] if saved else [DEFAULT_MODEL])
        if prices and len(prices) != len(names):
            raise click.UsageError(
                f"Give one --price for each -m: {len(names)}, not {len(prices)}."
            )
        if api_base and not model:
            raise click.UsageError("--api-base needs --model, such as hosted_vllm/Qwen/Qwen3-4B.")
        settings = {name: value for name in _SETTINGS if (value := rest.pop(name)) is not None}
        limits = {unit: rest.pop(f"budget_{unit}") for unit in ("usd", "tokens", "calls")}
        budget = Budget(**limits) if any(x is not None for x in limits.values()) else None
        settings |= {"batch": True} if batch else {}
        settings |= {"budget": budget, **dict(map(_parameter, param))}
        llms = []
        for given, price in zip_longest(names, prices):
            name, *own_base = re.split("@(?=https?://)", given)
            base = tuple(own_base) or api_base
            llm = LLM(
                name,
                api_base=base or None,
                api_key=os.environ.get(KEY_VARIABLE) if base else None,
                **settings | ({"usd_per_million": price} if price else {}),
            )
            llms.append(llm)
        if saved:
            rest["saved"] = load_selector(saved, llms, **settings)
            samplers = (cast(ParallelSampler, stage.sampler) for stage in stages_of(rest["saved"]))
            llms = [sampler.llm for sampler in samplers]
        elif not model:
            note(f"No --model, so running {DEFAULT_MODEL}. Its first use downloads 3.4 GB.")
        command(llms=llms, **rest)

    return with_options(with_llms, _MODEL_OPTIONS)


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    """`models_options` for a command that takes one `llm`."""

    @functools.wraps(command)
    def with_llm(llms: list[LLM], **rest: Any) -> None:
        if len(llms) > 1:
            raise click.UsageError(f"This command takes one --model, not {len(llms)}.")
        command(llm=llms[0], **rest)

    return models_options(with_llm)


def refuse_beside_selector(*names: str) -> None:
    """Refuse the options, by their parameters' `names`, that a saved selector would override."""
    context = click.get_current_context()
    for option in context.command.params:
        given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if given and option.name in names:
            raise click.UsageError(f"--selector says how to vote. Leave out {option.opts[0]}.")


def _parameter(setting: str) -> tuple[str, Any]:
    name, equals, value = setting.partition("=")
    if not equals or name in ("model", "api_base", "api_key", "budget", "batch"):
        raise click.UsageError(f"--param takes a model parameter such as top_p=0.9, not {name!r}.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


_OPTIONS = {
    "folder": click.option(
        "--data-folder", "folder", metavar="DIR", help="Read benchmarks from here."
    ),
    "question": click.option("--question-column", "question", help="If its name is unusual."),
    "gold": click.option("--gold-column", "gold", help="If its name is unusual."),
    "gold_as": click.option(
        "--gold-as",
        type=click.Choice(["text", "index0", "index1"]),
        help="How a gold that is a number names an option, if that is unclear.",
    ),
    "columns": click.option(
        "--columns", metavar="A,B,...", help="Their names in order, for a table without a header."
    ),
    "skip_bad": click.option("--skip-bad", is_flag=True, help="Leave out rows that are bad."),
    "encoding": click.option("--encoding", default="utf-8", help="Of your own files."),
    "expect": expect_option,
}


def data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and pass the command `reading`: their arguments for `load_examples`."""

    @functools.wraps(command)
    def with_reading(**rest: Any) -> None:
        reading = {name: rest.pop(name) for name in _OPTIONS}
        command(reading=reading, **rest)

    return with_options(with_reading, [*_OPTIONS.values()])
