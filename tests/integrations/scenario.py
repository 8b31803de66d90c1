"""A three-step task on which the model's first reply is wrong at every step."""

import asyncio
import itertools
import json
from collections import Counter

import pytest
from pydantic import BaseModel

from tests.server import Choice

QUESTION = "Where is order 7?"
ANSWER = "Order 7 is in Lyon."
RIGHT_CALLS = [("find_order", 7), ("track_parcel", "P1")]
IMAGE = "data:image/png;base64,aGVsbG8="

_ids = itertools.count()


class Place(BaseModel):
    city: str
    days: int


# The majority agrees only as data: as text, all five differ.
PLACES = [
    '{"city": "Rome", "days": 9}',
    '{"city": "Lyon", "days": 2}',
    '{"days":2,"city":"Lyon"}',
    '{"city": "Oslo", "days": 1}',
    '{\n"city": "Lyon",\n"days": 2\n}',
]


def tool_call(name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    function = {"name": name, "arguments": text}
    return {"id": f"call_{next(_ids)}", "type": "function", "function": function}


def calling(*calls):
    return Choice(None, "tool_calls", {"tool_calls": [tool_call(*call) for call in calls]})


class Shop:
    """The tools, what they were called with, and the model's part."""

    def __init__(self):
        self.executed = executed = []
        self._drawn = Counter()

        def find_order(order: int) -> str:
            """Give the parcel of an order."""
            executed.append(("find_order", order))
            return "P1"

        def track_parcel(parcel: str) -> str:
            """Give the city that a parcel is in."""
            executed.append(("track_parcel", parcel))
            return "Lyon"

        def cancel_order(order: int) -> str:
            """Cancel an order."""
            executed.append(("cancel_order", order))
            return "cancelled"

        self.tools = [find_order, track_parcel, cancel_order]

    def reply(self, received):
        step = sum(message["role"] == "tool" for message in received.body["messages"])
        self._drawn[step] += 1
        if self._drawn[step] == 1:
            return calling(("cancel_order", {"order": 7})) if step < 2 else "Order 7 is lost."
        if step == 2:
            return ANSWER
        return calling([("find_order", {"order": 7}), ("track_parcel", {"parcel": "P1"})][step])


def stubborn(received):
    """A model that always cancels the order, unless it is told that this was proposed already."""
    if any(message["role"] == "tool" for message in received.body["messages"]):
        return ANSWER
    told = 'cancel_order({"order": 7})' in received.body["messages"][-1]["content"]
    return calling(("find_order" if told else "cancel_order", {"order": 7}))


def hesitant(server):
    """A cheap model that is sure only of the last step, and one called `gpt-4o` that is right."""
    orders = itertools.count()

    def reply(received):
        if any(message["role"] == "tool" for message in received.body["messages"]):
            return ANSWER
        if received.body["model"] == "gpt-4o":
            return calling(("find_order", {"order": 7}))
        return calling(("cancel_order", {"order": next(orders)}))

    server.reply = reply


def harmless(candidate):
    return "cancel_order" not in str(candidate.tool_calls)


def votes(summary):
    return [entry["votes"] for entry in summary["tally"]]


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110 (the server is on another thread)
            await asyncio.sleep(0.01)


async def assert_cancelling_closes_the_requests(server, run, requests):
    server.fault = lambda received: "hang"
    task = asyncio.ensure_future(run)
    await until(lambda: server.in_flight == requests)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await until(lambda: server.in_flight == 0)
    assert server.disconnects == len(server.requests) == requests


async def assert_the_race_closes_its_losers(server, summary_of_a_vote_of_five_with_two_spare):
    server.reply = lambda received: "Lyon"
    server.faults("hang", "hang")
    summary = await summary_of_a_vote_of_five_with_two_spare()
    await until(lambda: server.disconnects == 2)
    usage = summary["usage"]
    assert (votes(summary), usage["calls"], usage["unmetered_calls"]) == ([3], 5, 2)
