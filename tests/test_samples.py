import asyncio
import json

import pytest
from blockbuster import blockbuster_ctx
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from diversekit import (
    Candidate,
    Failure,
    ParallelSampler,
    Samples,
    SchemaAnswer,
    StorageError,
    Usage,
    sample_to_file,
)
from diversekit.testing import ScriptedLLM


@pytest.fixture
def path(tmp_path):
    return tmp_path / "set.jsonl"


def of(*texts):
    return Samples([Candidate(text=text) for text in texts])


async def test_a_loaded_set_goes_on_where_it_left_off(path):
    llm = ScriptedLLM("x")
    sampler = ParallelSampler(llm)
    first = await sampler.sample("Hi", n=2, seed=0)
    both = first + await sampler.sample("Hi", n=2, seed=0, seen=first)
    both.save(path)
    assert Samples.load(path) == both
    await sampler.sample("Hi", n=2, seed=0, seen=Samples.load(path))
    assert [call.params["seed"] - llm.calls[0].params["seed"] for call in llm.calls] == [0, 2, 4]
    assert (len(both), both.usage.calls) == (4, 2)


@given(
    texts=st.lists(st.text() | st.just('{"progress": 1}\u2028')), answer=st.integers() | st.text()
)
def test_any_text_survives_a_file(tmp_path_factory, texts, answer):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    candidates = [Candidate(text=text, answer=answer, meta={"progress": text}) for text in texts]
    samples = Samples(candidates, Usage(cost=None), [Failure(cause="short", message="")])
    samples.save(path)
    assert Samples.load(path) == samples


def test_typed_answers(path):
    class Point(BaseModel):
        x: int = 1

    Samples([Candidate(text="", answer=Point(x=1))]).save(path)
    assert Samples.load(path).answers == [{"x": 1}]
    assert Samples.load(path, answer_type=Point).answers == [Point(x=1)]


def test_version_1_opens_whole(path):
    header = {"format": "diversekit.samples", "version": 1, "count": 1}
    progress = {"usage": {"calls": 2}, "failures": [], "cursor": {"root": "", "slots": {"": 3}}}
    path.write_text(f'{json.dumps(header | {"progress": progress})}\r\n\r\n{{"text":"a","slot":2}}')
    samples = Samples.load(path)
    assert (samples.texts, samples.usage.calls, samples.cursor.slots) == (["a"], 2, {"": 3})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "not a diversekit samples file"),
        (lambda text: text.replace('version\\":2', 'version\\":3'), "Upgrade"),
        (lambda text: text[:-5], "line 2"),
        (lambda text: text.splitlines(keepends=True)[0], "holds 1"),
    ],
)
def test_a_damaged_file_is_explained(path, damage, message):
    of("a", "b").save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(StorageError, match=message):
        Samples.load(path)


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    of("old").save(path)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(StorageError, match="No space left"):
        of("new").save(path)
    assert Samples.load(path).texts == ["old"]
    assert list(path.parent.iterdir()) == [path]


async def test_a_resumed_file_gives_objects_throughout(path):
    class Point(BaseModel):
        x: int

    sampler = ParallelSampler(ScriptedLLM('{"x": 1}'), expect=SchemaAnswer(Point))
    await sample_to_file(sampler, "A point.", path, n=1)
    assert (await sample_to_file(sampler, "A point.", path, n=2)).answers == [Point(x=1)] * 2


async def test_another_function_is_another_job(path):
    llm = ScriptedLLM("x")
    await sample_to_file(ParallelSampler(llm, style=lambda ask: "In French"), "Hi", path, n=1)
    with pytest.raises(StorageError, match="another prompt"):
        await sample_to_file(ParallelSampler(llm, style=lambda ask: "In German"), "Hi", path, n=2)


async def test_a_cancel_keeps_every_reply_that_had_arrived(path):
    sampler = ParallelSampler(ScriptedLLM(f"r{number}" for number in range(3000)))

    def cancel(done, usage):
        assert len(Samples.load(path)) >= done  # As a kill would find the file.
        task.cancel()

    task = asyncio.create_task(sample_to_file(sampler, "Hi", path, n=3000, on_progress=cancel))
    await asyncio.wait([task])
    assert task.cancelled()
    assert len(Samples.load(path)) == sampler.llm.usage.output_tokens > 1


async def test_a_file_is_not_read_whole_and_does_not_block_the_loop(path, monkeypatch):
    monkeypatch.setattr("diversekit._util.storage.MAX_FILE_BYTES", 10)
    with blockbuster_ctx():
        for n in 2, 3:
            await sample_to_file(ParallelSampler(ScriptedLLM("x")), "Hi", path, n=n)
    assert len(Samples.load(path)) == 3


async def test_a_write_that_fails_ends_the_spending(path, monkeypatch):
    def full(self, texts):
        if texts:
            raise StorageError("No space left")
        return []

    async def once_then_never(call):
        return "first" if len(llm.calls) == 1 else await asyncio.Event().wait()

    monkeypatch.setattr("diversekit._util.journal.Journal._write", full)
    llm = ScriptedLLM(once_then_never, max_n=1)
    with pytest.raises(StorageError, match="No space"):
        await sample_to_file(ParallelSampler(llm), "Hi", path, n=2)
    assert Samples.load(path).texts == ["first"]


def test_a_file_that_is_replaced_keeps_its_permissions(tmp_path):
    (path := tmp_path / "set.jsonl").touch(0o600)
    before = path.stat().st_mode
    Samples([Candidate(text="a")]).save(path)
    assert path.stat().st_mode == before
