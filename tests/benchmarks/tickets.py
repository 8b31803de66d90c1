"""One job, 72 support tickets over 36 cells, by a hand-written loop, by a peer and by diversekit.

python -m tests.benchmarks.tickets loop FOLDER --url URL --model NAME
python -m tests.benchmarks.tickets designer FOLDER --url URL --model NAME --peer PEER/bin/python
python -m tests.benchmarks.tickets diversekit FOLDER --url URL --model NAME [-- OPTIONS]
python -m tests.benchmarks.tickets report FOLDER
"""

import argparse
import itertools
import json
import re
import subprocess
import sys
import threading
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from diversekit import LocalEmbedder, Samples
from diversekit._util.sync import run_sync

GRID = {
    "language": ["English", "Spanish", "French"],
    "tone": ["polite", "angry", "confused"],
    "product": ["router", "printer", "laptop", "camera"],
}
EACH, ROWS, AT_ONCE, MAX_TOKENS = 2, 72, 16, 200
TASK = "Write a customer's one-sentence message to tech support"
TEMPLATE = TASK + " about their {product}. Tone: {tone}. Write it in {language}."
COMMON_WORDS = {
    "English": "the my is i and to with it you this not your have",
    "Spanish": "el mi es y con por no está los una puedo para pero su",
    "French": "le mon ma est et je avec pas vous ne une pour mais votre j",
}


def post(url, body):
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=7200) as response:
        return response.read()


@contextmanager
def metered(url):
    """A relay to the server, and the tokens that its replies reported."""
    tokens = []

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = self.rfile.read(int(self.headers["Content-Length"]))
            reply = post(f"{url}/chat/completions", asked)
            tokens.append(json.loads(reply)["usage"]["total_tokens"])
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(reply)

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{relay.server_port}/v1", tokens
        relay.shutdown()


def loop(args):
    def write(values):
        cell = dict(zip(GRID, values, strict=True))
        messages = [{"role": "user", "content": TEMPLATE.format(**cell)}]
        body = {"model": args.model, "messages": messages, "max_tokens": MAX_TOKENS}
        reply = json.loads(post(f"{url}/chat/completions", json.dumps(body).encode()))
        return cell | {"text": reply["choices"][0]["message"]["content"]}

    with metered(args.url) as (url, tokens), ThreadPoolExecutor(AT_ONCE) as threads:
        return list(threads.map(write, [*itertools.product(*GRID.values())] * EACH)), sum(tokens)


def designer(args):
    job, out = args.folder / "designer.job", args.folder / "designer.rows"
    with metered(args.url) as (url, tokens):
        settings = {"url": url, "model": args.model, "rows": ROWS, "concurrency": AT_ONCE}
        settings |= {"prompt": re.sub(r"\{\w+\}", r"{\g<0>}", TEMPLATE), "categories": GRID}
        settings |= {"params": {"max_tokens": MAX_TOKENS, "timeout": 7200}, "out": str(out)}
        job.write_text(json.dumps(settings))
        subprocess.run([args.peer, Path(__file__).with_name("designer_peer.py"), job], check=True)
    rows = map(json.loads, out.read_text().splitlines())
    return [row | {"text": row["response"]} for row in rows], sum(tokens)


def diversekit(args):
    out = args.folder / f"{args.name}.rows.jsonl"
    command = [sys.executable, "-m", "diversekit", "sample", f"{TASK}.", "-n", str(ROWS)]
    command += [f"--vary={name}={','.join(values)}" for name, values in GRID.items()]
    command += ["--model", f"hosted_vllm/{args.model}", "--api-base", args.url, "--out", out]
    subprocess.run([*command, *args.options], check=True)
    samples = Samples.load(out)
    print(repr(samples.usage))
    # With n > 1, llama.cpp reports the output of one choice only, so the texts are counted too.
    tokenize = args.url.removesuffix("/v1") + "/tokenize"
    counted = (post(tokenize, json.dumps({"content": text}).encode()) for text in samples.texts)
    written = sum(len(json.loads(each)["tokens"]) + 1 for each in counted)
    tokens = samples.usage.input_tokens + max(written, samples.usage.output_tokens)
    return [c.meta["cell"] | {"text": c.text} for c in samples], tokens


def language_of(text):
    words = re.findall(r"\w+", text.lower())
    return max(COMMON_WORDS, key=lambda name: sum(w in COMMON_WORDS[name].split() for w in words))


def report(folder):
    """Repeats are counted by a plain cosine within a cell, which is not the library's own rule."""
    embedder = LocalEmbedder("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    print("method | tokens | rows | cells | in its language | repeats | distinct valid | per 1,000")
    for path in sorted(folder.glob("*.json")):
        rows, tokens = json.loads(path.read_text())
        vectors = run_sync(embedder.embed([row["text"] for row in rows]))
        cells = [tuple(row[name] for name in GRID) for row in rows]
        valid = [language_of(row["text"]) == row["language"] for row in rows]
        repeats = [
            any(cells[j] == cells[i] and vectors[i] @ vectors[j] >= 0.8 for j in range(i))
            for i in range(len(rows))
        ]
        good = Counter(c for c, ok, r in zip(cells, valid, repeats, strict=True) if ok and not r)
        useful = sum(min(count, EACH) for count in good.values())
        counts = tokens, len(rows), len(set(cells)), sum(valid), sum(repeats)
        per_token = f"{1000 * good.total() / tokens:.1f} ({1000 * useful / tokens:.1f} in quota)"
        print(path.stem, *counts, f"{good.total()} ({useful} in quota)", per_token, sep=" | ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["loop", "designer", "diversekit", "report"])
    parser.add_argument("folder", type=Path)
    for option in ("--url", "--model", "--peer", "--name"):
        parser.add_argument(option)
    parser.add_argument("options", nargs="*")
    args = parser.parse_intermixed_args()
    args.name = args.name or args.method
    args.folder.mkdir(exist_ok=True)
    if args.method == "report":
        report(args.folder)
    else:
        (args.folder / f"{args.name}.json").write_text(json.dumps(globals()[args.method](args)))
