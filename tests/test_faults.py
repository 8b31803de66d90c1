from .benchmarks.soak import soak


async def test_a_short_soak_keeps_true_books_and_leaks_nothing():
    totals, _ = await soak(600, timeout=1.0)
    assert totals["exact"] > totals["cancelled"] > 0
