"""The few words that reading needs in languages besides English, as parts of patterns."""

import re

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
"""Thai, Japanese, Chinese and Korean, which put no space around a number or a letter."""

IS = (
    r"(?:\b(?:is|are|was|were|equals|ist|sind|lautet|beträgt|est|sont|es|son|é|são|è|sono"
    r"|равен|равно|это)\b|[是为為は]|等于)"
)
ANSWER = (
    "Antwort|[Rr]éponse|[Rr]espuesta|[Rr]esposta|[Rr]isposta|[Aa]ntwoord|[Оо]твет|[Cc]evap"
    "|答案|答え|答(?=[:：])|正解|정답"
)
QUESTION = (
    "Q|Question|Problem[ae]?|Problème|Exercise|Task|Example|Input|Instruction|User|Human|Frage"
    "|Aufgabe|Pregunta|Pergunta|Domanda|Вопрос|Задача|问题|题目|問題|問|질문|문제"
)
DIGRESSION = (
    r"\b(?:(?:re)?check|v[eé]rifi|verify|confirm|proof\b|indeed\b|testing this|(?:be|make) sure"
    r"|(?:plugg|substitut|multiply|work)ing .{0,20}back|makes sense|as (?:it|they) should"
    r"|(?:is|are) consistent|for (?:comparison|context|reference)|(?:in|by) contrast|fun fact"
    r"|probe\b|kontroll|compr[ou]e?b|провер)|验[算证]|检[验查]|検算|確認|검산"
)
"""What starts a check, or a remark, after the result."""
NOT = (
    r"\b(?:nicht|kein\w*|falsch\w*|non?|pas|não|niet|nie|ni|inte|ikke|ei|nem|fau(?:x|sse)|fals[ao]"
    r"|wrong|incorre\w+|errad\w+|errat\w|errón\w+|sbagliat\w|fout|onjuist|değil\w*|yanlış\w*"
    r"|bukan|salah|không|sai|не|нет|невер\w+|неправ\w+|ليس\w*|خطأ)\b"
    r"|नहीं|गलत|[不错錯誤違非]|排除|ない|ません|아[니닙닌]|틀|않"
)
RIGHT = (
    r"\b(?:richtig|korrekt|corre[ct]|bonne|giust|juist|doğru|benar|đúng|правильн|верн)|सही"
    r"|正[确確しい]|选(?![项項])|选择|맞|" + ANSWER
)

_ENGLISH = re.compile(
    r"\b(?:the|is|are|of|and|it|that|not|with|be|what|how|which|because|my|would)\b", re.I
)
_SEAM = re.compile(rf"(?<=[{UNSPACED}])(?=[A-Za-z\d-])|(?<=[A-Za-z\d])(?=[{UNSPACED}])")
_WIDE_COMMA = re.compile(r"(?<=\d)，(?=\d{3}(?!\d))")
_NARROW = {wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)} | str.maketrans(
    {"，": ", ", "、": ", ", "；": "; ", "：": ": ", "٫": ".", "٬": ",", "\u3000": " "}
)
_NARROW |= str.maketrans({"。": "。", "！": "！", "？": "？"})  # These end a sentence unaided.


def is_english(text: str) -> bool:
    return _ENGLISH.search(text) is not None


def spaced(text: str) -> str:
    """Text with full-width signs as ASCII, and with spaces around its numbers and letters."""
    if text.isascii():
        return text
    return _SEAM.sub(" ", _WIDE_COMMA.sub(",", text).translate(_NARROW))
