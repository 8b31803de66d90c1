import asyncio

import pytest

from .world import examples, fit


@pytest.fixture(scope="package")
def router():
    return asyncio.run(fit(procedure="exhaustive", held_out=examples(2, start=100)))


@pytest.fixture
def saved(router, tmp_path):
    router.save(path := tmp_path / "router.json")
    return path
