"""How well `DistinctSampler` tells repeats from new responses, and how its cost grows.

python -m tests.benchmarks.distinct quality DATA/recorded [--split report] [--vectors FILE]
python -m tests.benchmarks.distinct scale
"""

import argparse
import asyncio
import itertools
import json
import pickle
import random
import time
import tracemalloc
import zlib
from pathlib import Path

import numpy as np

from diversekit import DistinctSampler, ParallelSampler, Sampler
from diversekit.embeddings.local import MULTILINGUAL_EMBEDDER, as_embedder
from diversekit.testing import ScriptedLLM

from .recorded import SPLITS, load

PLAIN_THRESHOLDS = (0.7, 0.8, 0.9)
PAIRS = Path(__file__).with_name("pairs")
KINDS = ["opposite", "negated", "changed", "translated", "unrelated", "edited", "reworded"]


class Replay(Sampler):
    default_n = None

    def __init__(self, texts):
        self.texts = texts

    async def draw(self, request):
        for text in self.texts:
            yield text


class RememberingEmbedder:
    """The default embedder, run once for each text however many methods ask."""

    name = "remembering"

    def __init__(self, path):
        self._vectors = pickle.loads(path.read_bytes()) if path and path.exists() else {}

    def save(self, path):
        path.write_bytes(pickle.dumps(self._vectors))

    async def embed(self, texts):
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            vectors = await as_embedder(MULTILINGUAL_EMBEDDER).embed(new)
            self._vectors.update(zip(new, vectors, strict=True))
        return np.array([self._vectors[text] for text in texts])


def methods(embedder):
    """Functions from a question and its responses to the numbers of those that are kept."""

    def sampler(threshold):
        async def keep(question, texts):
            distinct = DistinctSampler(Replay(texts), threshold=threshold, embedder=embedder)
            return [texts.index(text) for text in (await distinct.sample(question)).texts]

        return keep

    def plain(threshold):
        async def keep(question, texts):
            vectors, kept = await embedder.embed([text.strip()[:4000] for text in texts]), []
            for number, vector in enumerate(vectors):
                if (vectors[kept] @ vector < threshold).all():
                    kept.append(number)
            return kept

        return keep

    return {
        "DistinctSampler": sampler(None),
        **{f"plain cosine {threshold}": plain(threshold) for threshold in PLAIN_THRESHOLDS},
        "exact match": sampler(1),
    }


async def quality(folder, split, vectors):
    embedder = RememberingEmbedder(vectors)
    for measure in classes, pairs, ideas:
        await measure(folder, split, methods(embedder))
    if vectors:
        embedder.save(vectors)


async def pairs(folder, split, methods):
    files = [path for path in sorted(PAIRS.iterdir()) if split in ("all", path.stem)]
    rows = [json.loads(line) for path in files for line in path.read_text("utf-8").splitlines()]
    print(f"\npairs of {len(rows)} in which both are kept", *KINDS, sep=" | ")
    for name, keep in methods.items():
        kept = [
            sum([len(await keep(row["question"], [row["text"], row[kind]])) - 1 for row in rows])
            for kind in KINDS
        ]
        print(name, *kept, sep=" | ")


def firsts(classes):
    return sorted({label: place for place, label in reversed([*enumerate(classes)])}.values())


def agreement(kept, classes):
    """Cohen's kappa on which ideas are new, and the F1 of distinctness and of classes kept."""
    one, other = (np.isin(range(len(classes)), each) for each in (kept, firsts(classes)))
    chance = one.mean() * other.mean() + (1 - one.mean()) * (1 - other.mean())
    kappa = ((one == other).mean() - chance) / (1 - chance)
    return f"{kappa:.2f}, {2 * len({classes[i] for i in kept}) / (len(kept) + other.sum()):.2f}"


async def ideas(folder, split, methods):
    for row in load(folder, "muse_ideas"):
        if split not in ("all", "tune" if row["task"] == "button" else "report"):
            continue
        texts, people = row["samples"], [row["partition"], row["partition_2"]]
        print(f"\n{len(texts)} uses of a {row['task']} | kept | kappa and F1 with each annotator")
        choices = {f"annotator {n}": firsts(each) for n, each in enumerate(people, 1)}
        choices |= {name: await keep(row["question"], texts) for name, keep in methods.items()}
        for name, kept in choices.items():
            print(name, len(kept), *(agreement(kept, each) for each in people), sep=" | ")


async def classes(folder, split, methods):
    rows = [row for row in load(folder, "noveltybench", split) if row["task"] == "resample"]
    # Every valid answer to a question, each under its first name: none of them is a repeat.
    lists = [
        (row["question"], list(dict.fromkeys(names[0] for names in row["valid_answers"])))
        for row in load(folder, "coverageqa", split)
    ]
    questions = np.array([row["question"] for row in rows])
    names = sorted(set(questions))
    resampled = np.random.default_rng(0).integers(len(names), size=(2000, len(names)))
    print(f"{split}: {len(rows)} sets for {len(names)} questions; {len(lists)} lists of answers")
    print("method | kept that is distinct | classes kept | the same, mean of sets | answers kept")
    for name, keep in methods.items():
        counts = []
        for row in rows:
            labels = [row["partition"][i] for i in await keep(row["question"], row["samples"])]
            counts.append((len(set(labels)), len(labels), len(set(row["partition"]))))
        counts = np.array(counts)
        totals = np.array([counts[questions == q].sum(0) for q in names])[resampled].sum(1)
        cells = []
        for column in (1, 2):
            low, high = np.percentile(totals[:, 0] / totals[:, column], [2.5, 97.5])
            share = counts[:, 0].sum() / counts[:, column].sum()
            cells.append(f"{share:.1%} ({low:.0%} to {high:.0%})")
        cells.append("{:.1%}, {:.1%}".format(*(counts[:, :1] / counts[:, 1:]).mean(0)))
        kept = sum([len(await keep(question, answers)) for question, answers in lists])
        cells.append(f"{kept / sum(len(answers) for _, answers in lists):.1%}")
        print(name, *cells, sep=" | ")


def random_vectors(texts):
    return [np.random.default_rng(zlib.crc32(text.encode())).normal(size=384) for text in texts]


async def draw_from_mock(n):
    """A mock model, one in five of whose 30-word replies is a repeat, and a mock embedder."""
    chance, fresh = random.Random(0), itertools.count(1)
    vocabulary = ["".join(chance.choices("abcdefghijklmnop", k=7)) for _ in range(5000)]

    def reply(call):
        topic = 0 if chance.random() < 0.2 else next(fresh)
        return " ".join(random.Random(topic).choices(vocabulary, k=30))

    sampler = DistinctSampler(ParallelSampler(ScriptedLLM(reply)), embedder=random_vectors)
    return await sampler.sample("Write something.", n)


async def scale():
    await draw_from_mock(100)  # Imports are not part of the cost.
    print("n | kept | output tokens | CPU seconds | peak MB, outside FAISS")
    for n in (500, 5000, 20_000):
        started = time.process_time()
        samples = await draw_from_mock(n)
        seconds = time.process_time() - started
        tracemalloc.start()
        await draw_from_mock(n)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(
            n, len(samples), samples.usage.output_tokens, f"{seconds:.2f} | {peak:.1f}", sep=" | "
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("scale")
    recorded = commands.add_parser("quality")
    recorded.add_argument("folder")
    recorded.add_argument("--split", choices=SPLITS, default="report")
    recorded.add_argument("--vectors", type=Path, help="A file that keeps the embeddings.")
    args = parser.parse_args()
    asyncio.run(
        scale() if args.command == "scale" else quality(args.folder, args.split, args.vectors)
    )
