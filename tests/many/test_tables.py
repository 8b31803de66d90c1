"""Tables of prompts, as spreadsheets and pandas save them."""

import pytest

from .test_prompts import sent


@pytest.mark.parametrize("template", [None, lambda row: row["prompt"]])
async def test_no_row_of_a_single_column_is_taken_for_its_header(tmp_path, template):
    texts = ["Hello.", "Questions; anyone?", "Salt, pepper.", "Bye."]
    (path := tmp_path / "p.csv").write_text("\n".join(["prompt", *texts]))
    assert (await sent(path, template=template))[0] == texts


async def test_a_row_may_end_early_and_a_cell_may_be_long(tmp_path):
    (path := tmp_path / "p.csv").write_text(f"topic,note\ntea\nrain,{'x' * 200_000}\n")
    assert (await sent(path, template="{topic}{note}"))[0] == ["tea", "rain" + "x" * 200_000]
