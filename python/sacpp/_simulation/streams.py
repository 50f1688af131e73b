"""The random generators that callbacks are given."""

from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import NDArray

Words = NDArray[np.uint64]


class _BlockSeeds(ISpawnableSeedSequence):
    """The seed sequence of the block at hand, which `Generator.spawn` takes children from.

    It is made only if a callback asks for it, since that costs as much as a step of a chain.
    """

    def __init__(self, words: Words) -> None:
        self.move_to(words)

    def move_to(self, words: Words) -> None:
        self._words = words
        self._made: np.random.SeedSequence | None = None

    def _sequence(self) -> np.random.SeedSequence:
        self._made = self._made or np.random.SeedSequence(self._words.tolist())
        return self._made

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return self._sequence().generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return self._sequence().spawn(n_children)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sequence(), name)

    def __reduce__(self) -> Any:
        return self._sequence().__reduce__()


class BlockStreams:
    """One generator, whose state and children depend only on the block that it is set to."""

    def __init__(self) -> None:
        self._seeds = _BlockSeeds(np.zeros(1, np.uint64))
        self._rng: np.random.Generator | None = None

    def at(self, words: Words) -> np.random.Generator:
        if self._rng is None:
            self._rng = np.random.Generator(np.random.SFC64(self._seeds))
        self._seeds.move_to(words)
        self._rng.bit_generator.state = {
            "bit_generator": "SFC64",
            "state": {"state": words},
            "has_uint32": 0,
            "uinteger": 0,
        }
        return self._rng
