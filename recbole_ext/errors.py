"""Exceptions that mean "your input needs a change"."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in settings, data or arguments. The command line prints it without a traceback."""


class Diverged(InputError):
    """Training has left the finite numbers."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A hint to append to a message, or nothing if no choice is close."""
    spelled = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), spelled, n=1, cutoff=0.7)
    return f"; did you mean {spelled[close[0]]}?" if close else ""
