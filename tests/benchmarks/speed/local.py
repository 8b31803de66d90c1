"""The embedded model beside a plain transformers loop, on 8 concurrent requests."""

import asyncio
import time

from diversekit import LLM

MODEL, TOKENS = "HuggingFaceTB/SmolLM2-360M-Instruct", 40
TOPICS = ("rivers", "bread", "chess", "volcanoes", "bees", "trains", "jazz", "the moon")
PROMPTS = [f"Write a long paragraph about {topic}." for topic in TOPICS]


async def main(options):
    import transformers

    async with LLM(f"local/{MODEL}", temperature=0, max_tokens=TOKENS) as llm:
        await llm.complete("Warm up", max_tokens=2)
        before, started = llm.usage.output_tokens, time.perf_counter()
        await asyncio.gather(*map(llm.complete, PROMPTS))
        ours = (llm.usage.output_tokens - before) / (time.perf_counter() - started)

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)

    def generate(prompt, tokens):
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
        )
        output = model.generate(**inputs, max_new_tokens=tokens, do_sample=False)
        return output.shape[1] - inputs["input_ids"].shape[1]

    generate("Warm up", 2)
    started = time.perf_counter()
    plain = sum(generate(prompt, TOKENS) for prompt in PROMPTS) / (time.perf_counter() - started)
    print(
        f"Tokens a second: diversekit {ours:.1f}, plain loop {plain:.1f} ({ours / plain:.1f} times)"
    )
