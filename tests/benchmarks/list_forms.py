"""The two forms of a list on a real model: five kinds of response in three languages.

    python -m tests.benchmarks.list_forms --model hosted_vllm/NAME --api-base URL --out sets.jsonl

It prints counts and tokens. Whether the responses are clean takes reading, so it saves them all.
"""

import argparse
import asyncio
import json
from pathlib import Path

from diversekit import LLM, EnumerationSampler, NoCandidatesError

SIZES = {"names": 10, "queries": 10, "emails": 3, "recipes": 3, "code": 3}
PROMPTS = {
    "English": (
        "Suggest a name for a dog grooming salon.",
        "Write a web search query about repairing a leaking tap.",
        "Write a very short email to a landlord about a broken heater.",
        "Write a very short recipe with lentils, in three numbered steps.",
        "Write a short Python function that counts the vowels in a string.",
    ),
    "Spanish": (
        "Propón un nombre para una heladería.",
        "Escribe una consulta de búsqueda web sobre aprender a nadar.",
        "Escribe un correo muy breve a un profesor para pedir una cita.",
        "Escribe una receta muy breve con garbanzos, en tres pasos numerados.",
        "Escribe una función corta de Python que calcule el factorial de un número.",
    ),
    "French": (
        "Propose un nom pour une boutique de fleurs.",
        "Écris une requête de recherche web sur l'isolation d'un grenier.",
        "Écris un très court e-mail à une collègue pour la remercier de son aide.",
        "Écris une très courte recette aux courgettes, en trois étapes numérotées.",
        "Écris une courte fonction Python qui supprime les doublons d'une liste.",
    ),
}


async def measure(llm, form, language, kind, prompt):
    try:
        samples = await EnumerationSampler(llm, style=form).sample(prompt, SIZES[kind], seed=0)
    except NoCandidatesError as error:
        samples = error.samples
    return {
        "form": form,
        "language": language,
        "kind": kind,
        "texts": samples.texts,
        "missing": [failure.cause for failure in samples.failures],
        **samples.usage.model_dump(include={"calls", "input_tokens", "output_tokens"}),
        "unmetered": samples.usage.unmetered_calls,
    }


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--api-base")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--forms", nargs="+", default=["json", "numbered"])
    parser.add_argument("--languages", nargs="+", default=list(PROMPTS))
    parser.add_argument("--concurrency", type=int, default=64)
    options = parser.parse_args()
    llm = LLM(
        options.model,
        api_base=options.api_base,
        max_concurrency=options.concurrency,
        timeout=None,
        temperature=0.7,
        top_p=0.95,
        max_tokens=700,
        thinking=False,
        cache=options.out.with_suffix(".db"),
    )
    sets = [
        asyncio.create_task(measure(llm, form, language, kind, prompt))
        for language in options.languages
        for kind, prompt in zip(SIZES, PROMPTS[language], strict=True)
        for form in options.forms
    ]
    with options.out.open("w", encoding="utf-8", buffering=1) as out:
        for done in asyncio.as_completed(sets):
            out.write(json.dumps(await done, ensure_ascii=False) + "\n")
    for form in options.forms:
        rows = [row for task in sets if (row := task.result())["form"] == form]
        totals = {name: sum(row[name] for row in rows) for name in ("calls", "output_tokens")}
        print(form, "responses", sum(len(row["texts"]) for row in rows), totals)


if __name__ == "__main__":
    asyncio.run(main())
