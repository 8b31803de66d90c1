"""Which member of a category an answer names, by Princeton's WordNet 3.0."""

import re
from collections import defaultdict
from pathlib import Path


class WordNet:
    def __init__(self, folder):
        self.names, self.below = {}, defaultdict(list)
        for line in Path(folder, "data.noun").read_text(encoding="latin-1").splitlines():
            if line[0].isdigit():
                fields = line.partition(" | ")[0].split()
                self.names[fields[0]] = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
                self.below[fields[0]] = re.findall(r" ~i? (\d{8}) n", line)

    def category(self, *roots):
        """A function from an answer to the member that it names, or `None`."""
        members = {}
        pending = [key for key, names in self.names.items() if set(roots) & set(names)]
        too_general = {words(name) for key in pending for name in self.names[key]}
        visited = set()
        while pending:
            for key in self.below[pending.pop()]:
                if key not in visited:
                    visited.add(key)
                    pending.append(key)
                    for name in map(words, self.names[key]):
                        # Two letters would match "He" and "In" in any sentence.
                        if name not in too_general and len("".join(name)) > 2:
                            members.setdefault(name, key)

        def member(answer):
            said = words(answer.rpartition("answer is")[2])[:40]
            phrases = (said[at : at + size] for size in (4, 3, 2, 1) for at in range(len(said)))
            return next((members[phrase] for phrase in phrases if phrase in members), None)

        return member


def words(text):
    return tuple(re.sub(r"(?<=..)e?s$|e$", "", word) for word in re.findall("[a-z]+", text.lower()))
