"""Works out once the variables that many templates refer to, which Ansible would template anew at each reference."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..module_utils._input.arguments import leaves_of

_WORD = re.compile(r"[A-Za-z_]\w*")
# With one of these, a template may have an effect, or give something else at another time or for another item.
_NOT_CONSTANT = re.compile(
    r"lookup|query|q|vars|hostvars|omit|now|strftime|shuffle|password_hash|vault|\w*random\w*|\w+_report"
)
# It is worked out twice, to see that it gives the same.
_WORTH_IT = 3


class SharedVariables:
    """The values of the variables that are constant, and that templates have referred to often.

    A template's words stand for the names that it uses. They are more than those, which only makes this more careful.
    `work_out` templates a value, and raises `fault` if that fails.
    """

    def __init__(
        self,
        variables: Mapping[str, Any],
        work_out: Callable[[Any], Any],
        fault: type[Exception],
        is_vaulted: Callable[[object], bool],
    ) -> None:
        self.values: dict[str, Any] = {}
        self._variables = variables
        self._work_out = work_out
        self._fault = fault
        self._is_vaulted = is_vaulted
        self._references: Counter[str] = Counter()
        # For each variable that was referred to, the words of its own templates, and those of all that it uses.
        self._words: dict[str, Counter[str]] = {}
        self._all_words: dict[str, set[str]] = {}

    def note(self, value: object) -> None:
        """Count the references in a value that is about to be templated, and work out the variables that have many."""
        self._count(self._words_in(value))

    def independent_of(self, names: Collection[str]) -> dict[str, Any]:
        """Return the values that stay the same where a file's template gives these names other values."""
        return {name: value for name, value in self.values.items() if self._all_words[name].isdisjoint(names)}

    def _count(self, words: Counter[str]) -> None:
        for name in (word for word in words if word in self._variables and not _NOT_CONSTANT.fullmatch(word)):
            self._references[name] += words[name]
            if name not in self._words:
                self._words[name] = self._words_in(self._variables[name])
                self._count(self._words[name])
            if self._references[name] >= _WORTH_IT and self._words[name] and name not in self._all_words:
                self._share(name)

    def _share(self, name: str) -> None:
        words = self._all_words[name] = set[str]()
        further = {name}
        while further and not any(map(_NOT_CONSTANT.fullmatch, further)):
            words |= further
            used = (self._variables[each] for each in further if each in self._variables)
            further = {word for value in used for word in self._words_in(value)} - words
        if further:
            return
        try:
            first, second = (self._work_out(self._variables[name]) for _ in range(2))
        except self._fault:
            # The part of it that a template uses may still be sound. If not, that template says what is wrong.
            return
        if first == second:
            self.values[name] = first

    def _words_in(self, value: object) -> Counter[str]:
        """Count the words of its templates. A value from Vault counts as a word that is not constant."""
        words: Counter[str] = Counter()
        for leaf in leaves_of(value):
            if self._is_vaulted(leaf):
                words["vault"] += 1
            elif isinstance(leaf, str) and ("{{" in leaf or "{%" in leaf):
                words.update(_WORD.findall(leaf))
        return words
