import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "missing", "extra"),
    [("langchain", "langchain_core", "langchain"), ("pydantic_ai", "pydantic_ai", "pydantic-ai")],
)
def test_a_missing_extra_is_named_and_nothing_heavy_is_imported(module, missing, extra):
    code = (
        f"import sys; sys.modules[{missing!r}] = None\n"
        "from diversekit import register_litellm\n"
        "assert 'litellm' not in sys.modules\n"
        f"import diversekit.integrations.{module}"
    )
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "MissingExtraError" in error
    assert f'".[{extra}]"' in error
