import random


class Backoff:
    """Waits that double up to a ceiling, with jitter, so that a fleet does not return all at once."""

    def __init__(self, first: float = 0.5, longest: float = 8.0) -> None:
        self._first, self._longest = first, longest
        self._ceiling = first

    def next(self) -> float:
        wait = random.uniform(self._ceiling / 4, self._ceiling)
        self._ceiling = min(self._ceiling * 2, self._longest)
        return wait

    def reset(self) -> None:
        self._ceiling = self._first
