from diversekit import Reply, computation_flow_diversity
from diversekit.testing import ScriptedLLM


async def test_flow_diversity_is_the_share_of_distinct_steps():
    llm = ScriptedLLM(["16 - 7 = 9\n9 × 2 = 18", "Steps:\n3+4=7\n16-7=9\n9*2=18"])
    assert await computation_flow_diversity(["a", "b"], llm, question="Eggs {left}?") == 3 / 5
    assert "Eggs {left}?" in llm.calls[0].messages[-1]["content"]


async def test_equal_responses_share_a_call_and_still_count_twice():
    llm = ScriptedLLM("1 + 1 = 2")
    assert await computation_flow_diversity(["same"] * 4, llm, temperature=0) == 0.25
    assert [call.params for call in llm.calls] == [{"temperature": 0}]


async def test_a_cut_off_step_is_dropped():
    llm = ScriptedLLM([Reply(text="1+1=2\n50*3=15", finish_reason="length"), "1+1=2"])
    assert await computation_flow_diversity(["a", "b"], llm) == 0.5


async def test_one_flow_alone_scores_nothing():
    assert await computation_flow_diversity(["a", "b"], ScriptedLLM(["1+1=2", "None."])) == 0
