"""Whether two responses say the same thing. The constants were tuned on NoveltyBench."""

from .gist import Gist

DEFAULT_THRESHOLD = 0.83

# In a longer response than this, the first name is often not the point.
_BRIEF_WORDS = 20
# Added to the word counts, so that a word or two in common is weak evidence.
_SMOOTHING = 8


def same_answer(one: Gist, other: Gist) -> bool:
    """Whether one is a bare answer, and the other is the same answer in any dress."""
    # Asked "Paris or London?", two replies may differ only in words from the question.
    took_sides = one.echoed - other.echoed and other.echoed - one.echoed
    return (one.bare or other.bare) and one.answer == other.answer and not took_sides


def similarity(one: Gist, other: Gist, cosine: float) -> float:
    """The cosine of two responses, corrected by their words where embeddings are known to err."""
    sizes = len(one.opening), len(other.opening)
    if min(sizes) < _BRIEF_WORDS and one.choice - other.words and other.choice - one.words:
        return 0.0  # Each names something that the other never mentions: 14 and 17.
    if one.bare and other.bare:
        return 1 - 2 * (1 - cosine)  # "Sudan" is close to "South Sudan" without being it.
    return cosine + len(one.opening & other.opening) / (sum(sizes) + _SMOOTHING)
