"""Runs the `verbalized-sampling` package, in its own environment. JSON in, JSON out."""

import contextlib
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor


def main():
    job = json.load(sys.stdin)
    os.environ.update(
        OPENAI_BASE_URL=job["api_base"],
        OPENAI_API_KEY="no-key",
        HF_HUB_OFFLINE="1",
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_OFFLINE_MODE="true",
    )
    import nltk

    nltk.download = lambda *args, **kwargs: False  # Importing the package would fetch corpora.
    from openai.resources.chat.completions import Completions
    from verbalized_sampling import verbalize

    usages, create = [], Completions.create

    def metered(self, **request):
        response = create(
            self, **request | {"model": job["model"], "max_tokens": job["max_tokens"]}
        )
        usages.append(response.usage)
        return response

    Completions.create = metered

    def texts(prompt, k):
        # A name without "gpt" would be sent to OpenRouter.
        with contextlib.suppress(RuntimeError):
            found = verbalize(prompt, k=k, tau=0, model="gpt-local", retries=0, min_k_survivors=1)
            return [item.text for item in found.items]
        return []

    calls = job["n"] // job["k"]
    started = time.perf_counter()
    with contextlib.redirect_stdout(sys.stderr), ThreadPoolExecutor(64) as pool:
        sets = [[pool.submit(texts, p, job["k"]) for _ in range(calls)] for p in job["prompts"]]
        sets = [[text for call in parts for text in call.result()] for parts in sets]
    result = {
        "sets": sets,
        "seconds": time.perf_counter() - started,
        "input_tokens": sum(usage.prompt_tokens for usage in usages),
        "output_tokens": sum(usage.completion_tokens for usage in usages),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
