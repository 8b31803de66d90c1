"""The protocol of Troshin et al. (2025), in a paraphrase of the prompts in its Appendix A.

Small changes of wording move the results, so measure any with `tests.benchmarks.solutions`.
"""

from functools import partial

from .template import Template

_ONE = """\
Work through this problem and write one solution.

Problem: {question}

Put the whole solution between <Solution> and </Solution>. Give your reasoning first, and close \
with "The answer is" and the final answer."""

_MANY = """\
Reason through the problem below, and give multiple different solutions to it.

Problem: {question}

Follow this format exactly, with no other text:
<Solution 1> [Your reasoning here] The answer is [Answer 1]. </Solution 1>
...
<Solution N> [Your reasoning here] The answer is [Answer N]. </Solution N>"""

_ANOTHER = """\
Below are a problem and the solutions written so far. Work through the problem and write one more \
solution. It may reach the same answer, but it has to differ from all of them.

Problem: {question}

Solutions so far:

{seen}

Reply in this form and add nothing else:
<New Solution> [reasoning] The answer is [answer]. </New Solution>"""

paper_template = partial(Template, needs_tag=True, keep_repeats=True)
"""Any wording under the paper's rules: every tagged solution counts, and nothing else does."""

PAPER_PARALLEL = paper_template(_ONE)
PAPER_ENUMERATION = paper_template(_MANY)
PAPER_ITERATIVE = paper_template(_ANOTHER, first=_ONE, shows_all_seen=True)
