"""Whether two responses say the same thing."""

DEFAULT_THRESHOLD = 0.75


class Gist:
    """What is compared of a response."""

    def __init__(self, text: str, question: str) -> None:
        self.text = text


def similarity(one: Gist, other: Gist, cosine: float) -> float:
    return cosine
