"""The protocol of Troshin et al. (2025), in a paraphrase of the prompts in its Appendix A.

Small changes of wording move the results, so measure any with `tests.benchmarks.solutions`.
"""

from functools import partial

from .template import Template

_ONE = """\
Reason through the problem below, and give a solution to it.

Problem: {question}

Your reasoning and your answer have to be wrapped in this format: <Solution> ...your reasoning... \
The answer is [number]. </Solution>"""

_MANY = """\
Reason through the problem below, and give multiple different solutions to it.

Problem: {question}

Follow this format exactly, with no other text:
<Solution 1> [Your reasoning here] The answer is [Answer 1]. </Solution 1>
...
<Solution N> [Your reasoning here] The answer is [Answer N]. </Solution N>"""

_ANOTHER = """\
Below are a problem and some solutions. Reason through it, and give a new solution. Its answer may \
be the same, but the solution must be different from those that you are given.

Problem: {question}

Solutions so far:

{seen}

Follow this format exactly, with no other text:
<New Solution> [Your reasoning here]. The answer is [answer]. </New Solution>"""

paper_template = partial(Template, needs_tag=True, keep_repeats=True)
"""Any wording under the paper's rules: every tagged solution counts, and nothing else does."""

PAPER_PARALLEL = paper_template(_ONE)
PAPER_ENUMERATION = paper_template(_MANY)
PAPER_ITERATIVE = paper_template(_ANOTHER, first=_ONE, shows_all_seen=True)
