"""How samplers word their prompts and read the replies."""

from .compact import CompactStyle
from .lists import DefaultListStyle, JsonListStyle, NumberedListStyle, VerbalizedStyle
from .paper import PAPER_ENUMERATION, PAPER_ITERATIVE, PAPER_PARALLEL
from .plain import ChatTurnsStyle, PlainStyle
from .style import Ask, Style
from .template import StyleLike, Template, as_style

__all__ = [
    "PAPER_ENUMERATION",
    "PAPER_ITERATIVE",
    "PAPER_PARALLEL",
    "Ask",
    "ChatTurnsStyle",
    "CompactStyle",
    "DefaultListStyle",
    "JsonListStyle",
    "NumberedListStyle",
    "PlainStyle",
    "Style",
    "StyleLike",
    "Template",
    "VerbalizedStyle",
    "as_style",
]
