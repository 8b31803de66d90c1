"""The protocol of Troshin et al. (2025), Appendix A: its tags and closing phrase, and no count."""

from .template import Template

_ONE = """\
Work through this problem and write one solution.

Problem: {question}

Put the whole solution between <Solution> and </Solution>. Give your reasoning first, and close \
with "The answer is" and the final answer."""

_MANY = """\
Work through this problem and write several solutions that differ from one another.

Problem: {question}

Reply in this form and add nothing else:
<Solution 1> [reasoning] The answer is [answer]. </Solution 1>
...
<Solution N> [reasoning] The answer is [answer]. </Solution N>"""

_ANOTHER = """\
Below are a problem and the solutions written so far. Work through the problem and write one more \
solution. It may reach the same answer, but it has to differ from all of them.

Problem: {question}

Solutions so far:

{seen}

Reply in this form and add nothing else:
<New Solution> [reasoning] The answer is [answer]. </New Solution>"""

PAPER_PARALLEL = Template(_ONE, keep_repeats=True)
PAPER_ENUMERATION = Template(_MANY, keep_repeats=True)
PAPER_ITERATIVE = Template(_ANOTHER, first=_ONE, keep_repeats=True)
