"""A run's responses as flat rows."""

from collections.abc import Iterator

from ..._types.example import Example
from ..._types.messages import Message, text_of
from ..._util.export import Columns, plain
from ..result import Response, Result
from .summary import RunSummary


def rows_of(run: RunSummary, wrong: bool) -> Iterator[Columns]:
    """A row for each response, or each `wrong` one. A result without responses has one row."""
    examples, results = run.contents()
    for result in results:
        blank = Response(text="", correct=False if "accuracy" in result.metrics else None)
        numbered: list[tuple[int | None, Response]] = [*enumerate(result.responses)]
        for number, response in numbered or [(None, blank)]:
            if not wrong or response.correct is False:
                yield _row(run, examples[result.question], result, number, response)


def _row(
    run: RunSummary, example: Example, result: Result, number: int | None, response: Response
) -> Columns:
    models = run.strategies[result.strategy].models
    failure = result.error or (result.missing[0] if result.missing and number is None else None)
    usage = None if response.receipt is None else result.receipts[response.receipt].usage
    sent = result.prompt_of(response)
    own = {
        "data": run.name,
        "question_number": result.question,
        "question": example.question,
        "gold": example.gold,
        "strategy": result.strategy,
        "model": result.model_of(response) or (models[0] if len(models) == 1 else None),
        "response_number": number,
        "prompt": sent and as_text(sent),
        "text": None if number is None else response.text,
        **{k: getattr(response, k) for k in ("reasoning", "answer", "correct", "chosen", "score")},
        "output_tokens": usage and usage.output_tokens,
        "error": failure and f"{failure.cause}: {failure.message}",
    }
    # The data's column keeps its value. Its name gives way, so that ours mean the same in any run.
    theirs = {}
    for name, value in example.row.items():
        free = name
        while free in own or (free != name and free in example.row):
            free = f"data_{free}"
        theirs[free] = value
    row: Columns = plain(theirs | own)
    return row


def as_text(messages: list[Message]) -> str:
    """A lone message's text, or else a transcript with each speaker's role."""
    if len(messages) == 1:
        return text_of(messages[0])
    return "\n\n".join(f"[{message['role']}]\n{text_of(message)}" for message in messages)
