"""How many to draw at once when many are repeats, and when to give up."""

# The most to draw before anything is known: there may be only twelve answers.
_FIRST_BATCH = 64
_MAX_BATCH = 1024
_LEAST_PATIENCE, _MOST_PATIENCE = 48, 256


class Pace:
    """Sizes each batch by the yield of the last one, and counts the repeats in a row."""

    def __init__(self, independent: bool) -> None:
        self.repeats_in_a_row = 0
        self._independent = independent
        self._found = 0
        self._batch_drawn = self._batch_found = 0

    @property
    def used_up(self) -> bool:
        return self.repeats_in_a_row >= self._patience

    @property
    def _patience(self) -> int:
        # The more answers there are, the longer the last ones take to turn up by chance.
        patience = min(_LEAST_PATIENCE + 2 * self._found, _MOST_PATIENCE)
        # A sampler that tries to differ, and still repeats itself, says more with each repeat.
        return patience if self._independent else patience // 3

    def record(self, *, new: bool) -> None:
        self.repeats_in_a_row = 0 if new else self.repeats_in_a_row + 1
        self._found += new
        self._batch_found += new
        self._batch_drawn += 1

    def next_batch(self, missing: int) -> int:
        """Begin a batch that should give `missing` new ones, at a cost that the finds justify."""
        expected = round(missing * (self._batch_drawn + 1) / (self._batch_found + 1))
        self._batch_drawn = self._batch_found = 0
        begun = self._found or self.repeats_in_a_row
        justified = max(2 * self._found, self._patience - self.repeats_in_a_row)
        most = min(justified, _MAX_BATCH) if begun else _FIRST_BATCH
        return min(max(expected, self.repeats_in_a_row), most)
