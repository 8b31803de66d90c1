"""Whether two responses say the same thing. The constants were tuned on NoveltyBench."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

_OPENING_WORDS = 40
_BARE_WORDS = 3

# A number, a Chinese or Japanese character, a word (C++ is one), or an emoji.
_WORD = re.compile(
    r"(?<!\w)-?\d+(?:[.,:/]\d+)*(?!\w)|[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+(?:['’]\w+|[+#]+)?"
    r"|[\u2600-\u27bf\U0001f300-\U0001faff]"
)
_FILLER = frozenset(
    """a an the this that these those it i me my we our you your he she his her they their there
    here is are was were be been am do does did has have had can could would will should might
    of to in for with as at by from about and or but so such also just very really
    sure certainly course okay ok alright absolutely one another example answer how""".split()  # noqa: SIM905
)
_INSIDE_A_SENTENCE = re.compile(r"[\w,] [*_\"'“‘(]*$")


@dataclass(frozen=True, slots=True)
class Gist:
    """A response as words, without case or plural endings."""

    words: frozenset[str]
    echoed: frozenset[str]
    """The words that it takes from the question."""
    opening: frozenset[str]
    """Its first few dozen words that are neither filler nor in the question."""
    choice: frozenset[str]
    """Its first name, number or bold phrase that is not in the question, if there is one."""
    answer: frozenset[str]
    """What it comes down to: its opening if that is very short, or a choice that it leads with."""

    @property
    def bare(self) -> bool:
        """Whether it is an answer and nothing more."""
        return 0 < len(self.opening) <= _BARE_WORDS


def words_of(text: str) -> list[str]:
    return [_stem(word) for word in _WORD.findall(text)]


def gist_of(text: str, asked: frozenset[str]) -> Gist:
    """Read a response to a question that has the words `asked`."""
    words = words_of(text)
    own = [word for word in words if word not in _FILLER and word not in asked]
    choice = next(filter(None, (name - _FILLER - asked for name in _names(text))), frozenset())
    caseless = bool(own) and all(word == word.upper() for word in own)
    if caseless and (len(own) <= _BARE_WORDS or not any(map(str.isalpha, own))):
        own = [" ".join(own)]  # Numbers, emoji or a few characters: order and every part count.
        choice = frozenset(own)
    opening = frozenset(list(dict.fromkeys(own))[:_OPENING_WORDS])
    # "Guatemala, south of Mexico" does not come down to Mexico.
    leads = bool(own) and (own[0] in choice or own[0] != words[0])
    answer = opening if len(opening) <= _BARE_WORDS else choice if leads else frozenset()
    echoed = asked.intersection(words) - _FILLER
    return Gist(frozenset(words + own), echoed, opening, choice, answer)


@lru_cache(maxsize=2**14)  # Also lets the responses of a large set share their strings.
def _stem(word: str) -> str:
    word = word.casefold().replace("’", "'")
    if word.endswith("n't") or word == "cannot":
        return "not"
    word = word.partition("'")[0]
    return word.removesuffix("s") if len(word) > 3 and word not in _FILLER else word


def _names(text: str) -> Iterator[frozenset[str]]:
    """Each run of words that are bold, numbers, or capitalised without opening a sentence."""
    run: list[str] = []
    bold = certain = False
    end = 0
    for match in _WORD.finditer(text):
        word, gap = match[0], text[end : match.start()]
        bold ^= gap.count("**") % 2 == 1
        numeric = any(map(str.isdigit, word))
        marked = bold or numeric or word[0].isupper() or (word == "of" and bool(run))
        if run and not (marked and gap in (" ", "-")):
            if certain:
                yield frozenset(run)
            run, certain = [], False
        if marked:
            before = text[max(end - 1, 0) : match.start()]
            inside = word != "of" and _INSIDE_A_SENTENCE.search(before) is not None
            subject = match.start() == 0 and text.startswith((" is ", " was "), match.end())
            certain = certain or bold or numeric or inside or subject
            run.append(_stem(word))
        end = match.end()
    if certain:
        yield frozenset(run)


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
