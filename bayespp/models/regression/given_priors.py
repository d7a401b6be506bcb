"""The priors that a user gave, matched to the parts of a regression."""

import re
from collections.abc import Collection, Mapping, Sequence

from bayespp.errors import SpecError, suggestion
from bayespp.models.links import LINKS
from bayespp.models.priors import Prior
from bayespp.support import number


class GivenPriors:
    """A prior that nothing asks for is a mistake."""

    def __init__(self, priors: Mapping[str, Prior | float], reserved: Collection[str]) -> None:
        self.priors, self.reserved = priors, reserved
        self.keys = {self._form(key): key for key in priors}
        self.known = {"weights": None}

    def take(self, *keys: str, link: str = "identity") -> Prior | float | None:
        """The prior under the first of `keys` that has one, for a value in that link's range."""
        self.known |= dict.fromkeys(keys)
        forms = (form for form in map(self._form, keys) if form in self.keys)
        prior = next((self.priors[self.keys[form]] for form in forms), None)
        if prior is not None and not isinstance(prior, Prior):
            return number(prior, keys[0], *LINKS[link][:2])
        return Prior("HalfFlat") if link != "identity" and prior == Prior("Flat") else prior

    def refuse_unused(self, parameters: Sequence[str]) -> None:
        self.known |= dict.fromkeys(parameters)
        for form in self.keys.keys() - {self._form(key) for key in self.known}:
            key = self.keys[form]
            raise SpecError(
                f"The model has nothing called {key!r} to take a prior. "
                + suggestion(key, self.known)
            )

    def _form(self, key: str) -> frozenset[str]:
        """A key apart from its spacing, needless backticks and the order of an interaction."""
        parts = re.sub(r"\s", "", key).split(":")
        return frozenset(p if p.strip("`") in self.reserved else p.replace("`", "") for p in parts)
