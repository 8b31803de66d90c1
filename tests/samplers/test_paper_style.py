import pytest

from diversekit import (
    EnumerationSampler,
    IterativeSampler,
    NoCandidatesError,
    ParallelSampler,
    Template,
)
from diversekit.testing import ScriptedLLM


@pytest.mark.parametrize("kind", [ParallelSampler, EnumerationSampler, IterativeSampler])
async def test_a_reply_without_tags_is_a_failure_that_keeps_its_text(kind):
    sampler = kind(ScriptedLLM("The answer is 4."), style="paper")
    with pytest.raises(NoCandidatesError) as raised:
        await sampler.sample("Two and two?", n=1, top_up=False)
    assert [failure.text for failure in raised.value.samples.failures] == ["The answer is 4."]


@pytest.mark.parametrize("style", ["paper", Template("{question} {seen}", shows_all_seen=True)])
async def test_iteration_shows_every_earlier_solution_in_full(style):
    solutions = [f"Way {number}: {'step ' * 600}end {number}" for number in range(5)]
    llm = ScriptedLLM([f"<New Solution>{text}</New Solution>" for text in solutions])
    await IterativeSampler(llm, style=style).sample("Q", n=5)
    assert all(text in llm.calls[-1].messages[0]["content"] for text in solutions[:4])


async def test_a_copy_of_the_old_solutions_is_no_part_of_the_new_one():
    llm = ScriptedLLM("<Solution 1> A </Solution 1>\n<New Solution> B </New Solution>")
    samples = await IterativeSampler(llm, style="paper").sample("Q", n=1, seen=["A"])
    assert samples.texts == ["B"]


async def test_a_users_template_needs_its_tag_only_to_split_a_list():
    llm, style = ScriptedLLM("By induction."), "{question} Use <Proof>...</Proof>."
    assert (await ParallelSampler(llm, style=style).sample("Q", n=1)).texts == ["By induction."]
    with pytest.raises(NoCandidatesError):
        await EnumerationSampler(llm, style=style).sample("Q", n=2, top_up=False)
