"""The two papers' own figures, from `published.toml`, to show beside a run's."""

import tomllib
from pathlib import Path
from typing import Any

_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def asking_figures(benchmark: str, model: str) -> dict[str, Any] | None:
    """The rows for this model if the paper has them, and otherwise those for Qwen3-4B."""
    if benchmark != "gsm8k":
        return None
    metrics, models = _TABLES["asking"]["columns"], _TABLES["asking"]["rows"]
    name = max((n for n in models if n.lower() in model.lower()), key=len, default="Qwen3-4B")
    rows = {s: dict(zip(metrics, row, strict=True)) for s, row in models[name].items()}
    return {"title": f"Published: {name}", "figures": rows}


def ddprompt_figures(benchmark: str) -> dict[str, Any] | None:
    table = _TABLES["ddprompt"]
    pairs = zip(table["columns"], table["rows"].get(benchmark, ()), strict=False)
    rows = {method: {"accuracy": round(percent / 100, 3)} for method, percent in pairs}
    return {"title": "Published: GPT-3.5-turbo", "figures": rows} if rows else None
