"""What a run has to say about the values that it was given."""

import logging
from dataclasses import dataclass, field

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Remarks:
    """Lines for the log. They change no figure, so comparing settings ignores them."""

    ignored: tuple[str, ...] = field(default=(), compare=False)  # keys that change nothing
    notes: tuple[str, ...] = field(default=(), compare=False)
    typed: frozenset[str] = field(default=frozenset(), compare=False)  # the keys from no file

    def log(self) -> None:
        if self.ignored:
            log.warning(f"these keys change nothing here: {', '.join(self.ignored)}")
        for note in self.notes:
            log.info(note)
