"""Search queries for a table of products, in a file that resumes, and as CSV.

python examples/many_prompts.py [MODEL [API_BASE]]
"""

import sys

from diversekit import LLM, EnumerationSampler

PRODUCTS = [
    {"sku": "A-17", "product": "a cast iron pan"},
    {"sku": "B-02", "product": "a child's raincoat"},
    {"sku": "C-40", "product": "a bicycle pump"},
]


def main(
    model: str = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct", api_base: str | None = None
) -> None:
    sampler = EnumerationSampler(LLM(model, api_base=api_base, max_tokens=2000), style="compact")
    template = "Write a short web search by someone who needs {product}."
    # A second run buys nothing, and one with a larger n buys only the rest.
    results = sampler.sample_many_sync(PRODUCTS, n=3, template=template, out="queries.jsonl")
    results.export("queries.csv")
    for row in results.rows():
        print(row["sku"], row["text"])
    print(results.usage)


if __name__ == "__main__":
    main(*sys.argv[1:])
