"""Markdown tables of figures that were measured once for each question."""

from diversekit.metrics import bootstrap


def print_table(methods):
    """Each method's means with their intervals, and its paired differences from the first method.

    `methods` holds, for each name, a dict of figures for each question. The first sets the columns.
    """
    baseline = next(iter(methods.values()))
    print(f"| Method | {' | '.join(baseline[0])} |\n|---|{'---|' * len(baseline[0])}")
    for name, questions in methods.items():
        print(_row(name, baseline[0], questions))
        if questions is not baseline:
            print(_row("difference", baseline[0], questions, baseline))
    print(flush=True)


def _row(name, figures, questions, baseline=None):
    cells = []
    for figure in figures:
        each = bootstrap([q[figure] for q in questions], baseline and [q[figure] for q in baseline])
        cells.append(f"{each.mean:.1f} [{each.low:.1f}, {each.high:.1f}]")
    return f"| {name} | {' | '.join(cells)} |"
