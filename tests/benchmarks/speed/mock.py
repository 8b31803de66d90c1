"""The mock server in a process of its own, so that its CPU is not counted as a client's."""

import asyncio
import json
import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

from diversekit import Call

from ...fake_model import reply_to
from ...server import Server

MEDIAN_SECONDS = 0.5
LIST_ITEMS, LIST_TOKENS = 30, 900


@contextmanager
def mock(votes=None, slots=128):
    """The URL of a server that answers at once, replays `votes` in time, or writes "lists"."""
    command = [sys.executable, "-m", __name__, str(slots)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        print(json.dumps(votes), file=child.stdin, flush=True)
        yield child.stdout.readline().strip() + "/v1"


def answer_at_once(server):
    def reply(received):
        server.requests.clear()
        if "[[ ##" in received.prompt:  # DSPy's own format.
            return "[[ ## answer ## ]]\n18\n\n[[ ## completed ## ]]"
        return reply_to(Call(received.body["messages"], received.body)).text

    server.reply = reply


def write_lists(server):
    """Each word is a token, and goes in a chunk of its own unless the request asks for more."""
    chance, size = random.Random(0), LIST_TOKENS // LIST_ITEMS
    words = re.findall(r"\w+", "a small brown bird that sings over the marsh at dawn in reeds")
    items = [" ".join(chance.choices(words, k=size)) + "." for _ in range(LIST_ITEMS)]

    def reply(received):
        server.requests.clear()
        if "JSON" in received.prompt:
            return json.dumps({"responses": items})
        return "\n".join(f"{i}. {item.partition(' ')[2]}" for i, item in enumerate(items, 1))

    server.reply = reply


def replay(server, votes):
    """Each choice holds a slot for a log-normal time, and frees it if the client goes away."""
    slots, asked, chance = asyncio.Semaphore(int(sys.argv[1])), Counter(), random.Random(0)

    def reply(received):
        server.requests.clear()
        question = int(re.search(r"\d+", received.prompt)[0])
        asked[question] += 1
        return votes[question][(asked[question] - 1) % len(votes[question])]

    async def generate():
        async with slots:
            await asyncio.sleep(MEDIAN_SECONDS * chance.lognormvariate(0, 0.4))

    server.reply = reply
    server.latency = lambda received: asyncio.gather(*(generate() for _ in range(received.n)))


if __name__ == "__main__":
    with Server() as server:
        votes = json.loads(input())
        if votes == "lists":
            write_lists(server)
        else:
            replay(server, votes) if votes else answer_at_once(server)
        print(server.url, flush=True)
        sys.stdin.read()
