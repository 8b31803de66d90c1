import json

import pytest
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
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade"),
        (lambda text: text[:-5], "line 3"),
        (lambda text: text.rsplit("{", 1)[0], "holds 1"),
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
