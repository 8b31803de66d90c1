"""The two papers' own figures, to show beside a run's."""

from typing import Any

# Troshin, Saparina, Fokkens and Niculae (2025), Table 1, on GSM8K. Shares run from 0 to 1.
_ASKING_METRICS = (
    *("parsed", "min_quality", "mean_quality", "max_quality"),
    *("lexical", "flow", "distinct_answers"),
)
_ASKING = {
    "Qwen3-4B": {
        "parallel": (4.77, 0.86, 0.91, 0.95, 0.428, 0.331, 1.13),
        "enumeration": (3.9, 0.88, 0.9, 0.91, 0.681, 0.561, 1.04),
        "iterative": (4.75, 0.83, 0.87, 0.9, 0.618, 0.6, 1.07),
    },
    "Qwen3-8B": {
        "parallel": (4.23, 0.89, 0.91, 0.93, 0.445, 0.347, 1.06),
        "enumeration": (2.81, 0.89, 0.9, 0.91, 0.731, 0.641, 1.03),
        "iterative": (4.87, 0.89, 0.91, 0.92, 0.634, 0.798, 1.03),
    },
    "Qwen3-14B": {
        "parallel": (4.9, 0.92, 0.94, 0.96, 0.384, 0.315, 1.05),
        "enumeration": (3.58, 0.9, 0.92, 0.94, 0.702, 0.571, 1.05),
        "iterative": (4.96, 0.6, 0.73, 0.83, 0.701, 0.593, 1.25),
    },
    "Qwen3-4B-Instruct": {
        "parallel": (4.98, 0.88, 0.92, 0.94, 0.331, 0.477, 1.1),
        "enumeration": (3.09, 0.88, 0.9, 0.91, 0.728, 0.612, 1.04),
        "iterative": (5.0, 0.86, 0.89, 0.9, 0.603, 0.556, 1.08),
    },
    "Qwen3-4B-Thinking": {
        "parallel": (4.67, 0.81, 0.89, 0.94, 0.479, 0.307, 1.24),
        "enumeration": (2.27, 0.64, 0.73, 0.79, 0.662, 0.645, 1.19),
        "iterative": (4.17, 0.78, 0.87, 0.92, 0.68, 0.62, 1.16),
    },
}

# Mu, Zhang, Zhang and Jin (2024), Tables 1 and 2: GPT-3.5-turbo's accuracy in percent.
_DDPROMPT_METHODS = (
    *("zero-shot", "zero-shot-cot", "few-shot", "few-shot-cot", "ddprompt"),
    *("auto-cot", "self-consistency"),
)
_DDPROMPT = {
    "singleeq": (80.1, 90.6, 86.8, 90.2, 92.5),
    "addsub": (78.7, 79.2, 86.1, 87.1, 86.9),
    "multiarith": (59.7, 96.2, 81.5, 97.0, 98.7),
    "aqua": (25.6, 50.0, 44.9, 53.9, 63.0, 55.9, 61.0),
    "gsm8k": (13.0, 75.0, 42.5, 72.3, 84.0, 76.7, 82.1),
    "svamp": (61.4, 78.1, 76.6, 79.6, 83.6),
    "csqa": (71.6, 68.5, 70.4, 58.1, 74.5),
    "strategyqa": (63.6, 62.4, 43.1, 65.6, 64.6),
    "coin_flip": (51.0, 92.2, 50.2, 99.8, 95.2),
    "last_letters": (1.4, 71.6, 6.6, 71.6, 89.8),
    "date": (41.7, 64.0, 52.3, 72.6, 72.1),
    "tracking": (34.5, 68.8, 30.9, 75.0, 83.9),
}


def asking_figures(benchmark: str, model: str) -> dict[str, Any] | None:
    """The rows for this model if the paper has them, and otherwise those for Qwen3-4B."""
    if benchmark != "gsm8k":
        return None
    name = max((n for n in _ASKING if n.lower() in model.lower()), key=len, default="Qwen3-4B")
    rows = {s: dict(zip(_ASKING_METRICS, row, strict=True)) for s, row in _ASKING[name].items()}
    return {"title": f"Published: {name}", "figures": rows}


def ddprompt_figures(benchmark: str) -> dict[str, Any] | None:
    pairs = zip(_DDPROMPT_METHODS, _DDPROMPT.get(benchmark, ()), strict=False)
    rows = {method: {"accuracy": round(percent / 100, 3)} for method, percent in pairs}
    return {"title": "Published: GPT-3.5-turbo", "figures": rows} if rows else None
