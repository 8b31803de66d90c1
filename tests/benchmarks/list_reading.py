"""How many recorded lists come back exactly.

    python -m tests.benchmarks.list_reading DATA/recorded [--show]

The reference is CommonMark's own reading: the items of a reply's top-level lists. Bullets that
directly follow a numbered item belong to it, though CommonMark wants them indented.
"""

import argparse
import gzip
import json
import re
from collections import Counter
from pathlib import Path

from markdown_it import MarkdownIt

from diversekit import Ask, EnumerationSampler


def words(text):
    return re.findall(r"\w+", text)


def reference(reply):
    lines, items, numbered_until = reply.split("\n"), [], None
    for token in MarkdownIt().parse(reply):
        if token.type == "list_item_open" and token.level == 1:
            text = "\n".join(lines[slice(*token.map)])
            if not token.info and token.map[0] == numbered_until and not items[-1].endswith("\n"):
                items[-1] += f"\n{text}"
                numbered_until = token.map[1]
            else:
                items.append(re.sub(r"^\s*\S+", "", text, count=1))
                numbered_until = token.map[1] if token.info else None
    return [words(item) for item in items]


def verdict(row):
    [reply] = row["samples"]
    expected = reference(reply)
    ask = Ask([{"role": "user", "content": row["question"]}], count=None)
    items = EnumerationSampler.styles["numbered"].parse(reply, ask, True)
    got = [words(item) for item in items if isinstance(item, str)]
    if got == expected:
        return "exact"
    if any(item not in expected for item in got):
        return "an item differs"
    return "items left out" if len(got) == len(items) else "reported as unsure"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recorded", type=Path)
    parser.add_argument("--show", action="store_true", help="Print the lists that are not exact.")
    options = parser.parse_args()
    with gzip.open(options.recorded / "alpaca_lists.jsonl.gz") as file:
        rows = [json.loads(line) for line in file]
    questions = list(dict.fromkeys(row["question"] for row in rows))
    for name, half in ("development", questions[::2]), ("held out", questions[1::2]):
        verdicts = [(verdict(row), row) for row in rows if row["question"] in half]
        print(name, dict(Counter(found for found, _ in verdicts)))
        for found, row in verdicts if options.show else ():
            if found != "exact":
                print(f"--- {found}, {row['model']}\n{row['samples'][0]}")


if __name__ == "__main__":
    main()
