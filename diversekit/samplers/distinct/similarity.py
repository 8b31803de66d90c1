"""Whether two responses say the same thing. docs/benchmarks/repeats.md says how it was tuned."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

_OPENING_WORDS = 40
_BARE_WORDS = 3

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
# Accents and the vowel signs of Hebrew, Arabic and India's scripts, which `\w` leaves out.
_SIGNS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
# A number, a run of a script without spaces, a word (C++ is one), or an emoji.
_WORD = re.compile(
    rf"(?<![^\W{_UNSPACED}])-?\d+(?:[.,:/]\d+)*(?![^\W{_UNSPACED}])|(?P<run>[{_UNSPACED}]+)"
    rf"|(?:[^\W_{_UNSPACED}]|[{_SIGNS}])+(?:['’]\w+|[+#]+)?|[\u2600-\u27bf\U0001f300-\U0001faff]"
)
# Embeddings hardly notice these. Where a language negates with an ending, the word itself changes.
_NEGATION = re.compile(
    rf"""n['’]t\b | \bn['’]\w | [不没沒别別无無未] | ない | ません | ไม่ | อย่า(?!ง) | ห้าม | 않
    | (?<![\w{_SIGNS}]) (?: not|no|never|cannot|unable|without|nor|none|nothing|avoid|ne|pas|jamais
      |sans|nicht|nie|kein\w*|ohne|nunca|sin|não|sem|non|senza|niet|geen|inte|ikke|nu|değil|yok
      |tidak|bukan|belum|jangan|không|chưa|đừng|δεν|μην|не|нет|ні|без|لا|لم|لن|ليس\w*|לא|אין
      |नहीं|न|मत|안|못|마 ) (?![\w{_SIGNS}])""",
    re.I | re.X,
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

    text: str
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


def words_of(text: str, piece: int = 2) -> list[str]:
    """Where a script has no spaces, every `piece` characters in a row stand in for a word."""
    words = []
    for match in _WORD.finditer(text):
        if run := match["run"]:
            words += [run[at : at + piece] for at in range(max(len(run) - piece, 0) + 1)]
        else:
            words.append(_stem(match[0]))
    return words


def gist_of(text: str, asked: frozenset[str]) -> Gist:
    """Read a response to a question that has the words `asked`."""
    words = words_of(text)
    own = [word for word in words if word not in _FILLER and word not in asked]
    choice = next(filter(None, (name - _FILLER - asked for name in _names(text))), frozenset())
    caseless = bool(own) and all(word == word.upper() for word in own)
    if caseless and (len(own) <= _BARE_WORDS or not any(map(str.isalpha, "".join(own)))):
        own = [" ".join(own)]  # Numbers, emoji or a few characters: order and every part count.
        choice = frozenset(own)
    opening = frozenset(list(dict.fromkeys(own))[:_OPENING_WORDS])
    # "Guatemala, south of Mexico" does not come down to Mexico.
    leads = bool(own) and (own[0] in choice or own[0] != words[0])
    answer = opening if len(opening) <= _BARE_WORDS else choice if leads else frozenset()
    echoed = asked.intersection(words) - _FILLER
    return Gist(text, frozenset(words + own), echoed, opening, choice, answer)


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

# In a longer response than this, the first name or a "not" is often not the point.
_BRIEF_WORDS = 20
# Added to the word counts, so that a word or two in common is weak evidence.
_SMOOTHING = 8
# Short texts have lower cosines than long ones that are as alike.
_FOR_BREVITY = 0.15
# In more characters than this, one changed word makes a copy and not a contrast.
_ALIGNED = 400
_MOST_SWAPS = 2
_LEAST_SPELLING_SHARED = 0.3
_UNSPACED_LETTER = re.compile(r"[\u0e00-\u17ff]")


def same_answer(one: Gist, other: Gist) -> bool:
    """Whether one is a bare answer, and the other is the same answer in any dress."""
    # Asked "Paris or London?", two replies may differ only in words from the question.
    took_sides = one.echoed - other.echoed and other.echoed - one.echoed
    if took_sides or one.answer != other.answer:
        return False
    if not one.opening and not other.opening:  # "Half full", asked "Half full or half empty?"
        return bool(one.echoed and other.echoed) and not contrasted(one, other)
    if one.bare and other.bare:
        return not contrasted(one, other)  # "Dog bites man" has the words of "Man bites dog".
    return one.bare or other.bare


def similarity(one: Gist, other: Gist, cosine: float) -> float:
    """The cosine of two responses, corrected by their words where embeddings are known to err."""
    sizes = len(one.opening), len(other.opening)
    if min(sizes) < _BRIEF_WORDS and one.choice - other.words and other.choice - one.words:
        return 0.0  # Each names something that the other never mentions: 14 and 17.
    if max(sizes) <= _BARE_WORDS and not (_is_phrase(one) and _is_phrase(other)):
        # "Sudan" is close to "South Sudan" without being it, and rare names all look alike.
        return 1 - (2 if one.opening & other.opening else 8) * (1 - cosine)
    shared = len(one.opening & other.opening) / (sum(sizes) + _SMOOTHING)
    return cosine + shared + _FOR_BREVITY * (1 - min(sizes) / _OPENING_WORDS)


def contrasted(one: Gist, other: Gist) -> bool:
    """Whether two responses differ in a way that embeddings overlook.

    That is a negation, a word or two swapped in one sentence ("on" for "off"), or the language.
    """
    first, second = (words_of(gist.text[:_ALIGNED], piece=1) for gist in (one, other))
    if min(len(first), len(second)) < 2:
        return False
    negations = [len(_NEGATION.findall(gist.text)) for gist in (one, other)]
    brief = max(len(one.opening), len(other.opening)) < _BRIEF_WORDS
    if brief and any(negations) and not all(negations):
        return True
    if min(len(one.text), len(other.text)) <= _ALIGNED:
        edits = _edits(first, second)
        kept = len(first) - sum(len(old) for old, _ in edits)
        if 2 * kept >= max(len(first), len(second)) and len(edits) <= _MOST_SWAPS + 1:
            swaps = sum(_is_swap(*edit) for edit in edits)
            return 0 < swaps <= _MOST_SWAPS or negations[0] != negations[1]
    fewer, more = sorted(map(_trigrams, (first, second)), key=len)
    return len(fewer & more) < _LEAST_SPELLING_SHARED * len(fewer)


def _is_phrase(gist: Gist) -> bool:
    """Whether a bare answer is several ordinary words, and so not a name."""
    return len(gist.opening) > 1 and not gist.choice and not gist.text.istitle()


def _edits(first: list[str], second: list[str]) -> list[tuple[list[str], list[str]]]:
    """What has to be replaced, and by what, to turn one list of words into the other."""
    in_place = [([a], [b]) for a, b in zip(first, second, strict=False) if a != b]
    if len(first) == len(second) and len(in_place) <= _MOST_SWAPS:
        return in_place  # An alignment would take "from B to A" for a harmless move.
    runs = SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    return [(first[a:b], second[c:d]) for kind, a, b, c, d in runs if kind != "equal"]


def _is_swap(old: list[str], new: list[str]) -> bool:
    # In Thai, one more letter makes another word: "open" is "close" with a vowel in front.
    if _UNSPACED_LETTER.fullmatch("".join(old + new)):
        return True
    return bool({*old} - _FILLER and {*new} - _FILLER)


def _trigrams(words: list[str]) -> set[str]:
    text = f" {' '.join(words)} "
    return {text[at : at + 3] for at in range(len(text) - 2)}
