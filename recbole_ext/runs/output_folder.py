"""A folder that we share with the user, in which a new run replaces the last in one step."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recbole_ext.errors import InputError
from recbole_ext.runs import kept_events, result, saved_model, unrecorded
from recbole_ext.runs.record import (
    CHECKPOINTS,
    FILE,
    REPORT,
    Draft,
    Record,
    files_under,
    signature,
)
from recbole_ext.system.files import PARTIAL, missing_folders, remove_if_empty
from recbole_ext.system.locks import locked


def read_record(folder: Path) -> Record:
    return Record.load(folder) if (folder / FILE).is_file() else unrecorded.recognize(folder)


class OutputFolder:
    """Between `begin` and `commit`, write any files and folders in `work`, or at `place(name)`.

    Only files that were written in this way, and not changed since, are ever replaced or deleted.
    """

    def __init__(self, path: Path, record: Record) -> None:
        self.path, self.record = path, record

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator["OutputFolder"]:
        """Lock the folder, and finish any `commit` that a kill cut short."""
        made = missing_folders(path)
        try:
            try:
                path.mkdir(parents=True, exist_ok=True)
            except (FileExistsError, NotADirectoryError):
                raise InputError(f"{path} cannot be a folder: a file is in the way") from None
            with locked(path):
                for scratch in path.glob(f".{FILE}.*{PARTIAL}"):
                    scratch.unlink()
                folder = cls(path, read_record(path))
                if folder.record.outgoing is not None:
                    folder._swap()
                yield folder
        finally:
            remove_if_empty(made)

    @property
    def draft(self) -> Draft:
        return self.record.drafts[-1]

    @property
    def work(self) -> Path:
        return self.path / self.draft.work

    def has_progress(self, draft: Draft) -> bool:
        """Whether it holds any training that would be lost with it."""
        visible = (self.path / name for name in draft.visible if name.endswith(".safetensors"))
        checkpoints = (self.path / draft.work / CHECKPOINTS).glob("*.safetensors")
        return any(path.exists() for path in (*visible, *checkpoints))

    def check_unused(self, remedy: str) -> None:
        if any(map(self.has_progress, self.record.drafts)):
            raise InputError(
                f"{self.path} holds an unfinished run; finish it with --resume=true, or {remedy}"
            )
        for name, what in ((result.FILE, "a finished run"), (saved_model.FILE, "a model")):
            if name in self.record.files and (self.path / name).exists():
                raise InputError(f"{self.path} holds {what}; choose another folder, or {remedy}")

    def may_write(self, name: str) -> bool:
        """Whether the name is free, or its file is ours."""
        path = self.path / name
        if not os.path.lexists(path):
            return not any((self.path / above).is_file() for above in Path(name).parents)
        return not path.is_symlink() and name in self._owned([name])

    def check_free(self, names: Iterable[str]) -> None:
        for name in names:
            if not self.may_write(name):
                raise InputError(
                    f"this would replace {self.path / name}, which recbole-ext did not write, or "
                    "which has been changed since; move it, or choose another folder"
                )

    def begin(self, data_digest: str | None = None) -> None:
        """Start a draft. The finished run, and any draft with progress, stay until `commit`."""
        for draft in [draft for draft in self.record.drafts if not self.has_progress(draft)]:
            self._drop(draft)
        draft = Draft(1 + max((d.number for d in self.record.drafts), default=0), data_digest)
        while os.path.lexists(self.path / draft.work):
            draft.number += 1
        self.record.drafts.append(draft)
        self.record.save(self.path)
        self.work.mkdir()

    def resume(self) -> None:
        """Go on with the last draft."""
        self.record.save(self.path)
        self.work.mkdir(exist_ok=True)
        unrecorded.adopt_checkpoints(self.path, self.draft)
        for name in self.draft.visible:
            for scratch in self.path.glob(f".{name}.*{PARTIAL}"):
                scratch.unlink()

    def place(self, name: str) -> Path:
        """Where to write a file or folder. With no earlier run here, that is its final place."""
        first = not self.record.files and len(self.record.drafts) == 1
        if first and name not in self.draft.visible and not os.path.lexists(self.path / name):
            self.draft.visible.append(name)
            self.record.save(self.path)
        return (self.path if name in self.draft.visible else self.work) / name

    def seal(self, name: str) -> None:
        """Say that a placed file is complete, so that any later change makes it the user's."""
        if name in self.draft.visible:
            self.draft.sealed[name] = signature(self.path / name) or ""
            self.record.save(self.path)

    def discard(self) -> None:
        """Undo `begin`, unless the draft is already moving into place."""
        if self.record.drafts and self.record.outgoing is None:
            self._drop(self.draft)

    def commit(self, keep: Iterable[str] = ()) -> None:
        """Replace the earlier run, but for its files named in `keep`, by the draft."""
        staged = [name for name in files_under(self.work) if not _is_temporary(name)]
        self.check_free(staged)
        owned = self._owned([*self.record.files, *self._visible(self.record.drafts), REPORT])
        kept = {*keep, *self._visible([self.draft])}
        files = {name: owned[name] for name in owned if name in kept}
        files |= {name: signature(self.work / name) or "" for name in staged}
        outgoing = {name: owned[name] for name in owned if name not in files}
        record = Record(files, self.draft.data_digest, self.record.drafts, outgoing)
        record.save(self.path)  # From here on, whoever opens the folder next can finish the swap.
        self.record = record
        self._swap()

    def _swap(self) -> None:
        """Each step can be repeated. No result.json ever lies beside another run's model."""
        record = self.record
        if (self.work / result.FILE).exists():
            (self.path / result.FILE).unlink(missing_ok=True)
        self._delete(n for n, s in (record.outgoing or {}).items() if signature(self.path / n) == s)
        for name in sorted(record.files, key=lambda name: name == result.FILE):
            if (self.work / name).is_file():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.work / name).replace(self.path / name)
        for draft in record.drafts:
            shutil.rmtree(self.path / draft.work, ignore_errors=True)
        self.record = Record(record.files, record.data_digest)
        self.record.save(self.path)

    def _drop(self, draft: Draft) -> None:
        self._delete(self._owned(self._visible([draft])))
        shutil.rmtree(self.path / draft.work, ignore_errors=True)
        self.record.drafts.remove(draft)
        self.record.save(self.path)

    def _delete(self, names: Iterable[str]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)
            remove_if_empty(self.path / above for above in Path(name).parents[:-1])

    def _visible(self, drafts: list[Draft]) -> list[str]:
        return [file for d in drafts for name in d.visible for file in files_under(self.path, name)]

    def _owned(self, names: Iterable[str]) -> dict[str, str]:
        """Those of these files that are still ours, with their signatures."""
        visible, owned = set(self._visible(self.record.drafts)), {}
        sealed = {name: s for draft in self.record.drafts for name, s in draft.sealed.items()}
        for name in names:
            path = self.path / name
            if (found := signature(path)) is None or _is_redirected_to(path):
                continue
            is_report = name == REPORT and unrecorded.is_report(path)
            is_drafted = name in visible and sealed.get(name, found) == found
            if is_report or is_drafted or found == self.record.files.get(name):
                owned[name] = found
        return owned


@contextmanager
def writing_model(path: Path, overwrite: bool, remedy: str) -> Iterator[OutputFolder]:
    """A draft for work that is not resumed. Write in its `work`, and end with `commit`."""
    with OutputFolder.open(path) as folder:
        if not overwrite:
            folder.check_unused(remedy)
        folder.check_free([saved_model.FILE])
        folder.begin()
        try:
            yield folder
        finally:
            folder.discard()


def save_model(
    saved: saved_model.SavedModel,
    path: Path,
    overwrite: bool,
    events: kept_events.KeptEvents | None = None,
) -> None:
    """Write the model and its events. The result and tables of a run that is there stay."""
    with writing_model(path, overwrite, "pass overwrite=True") as folder:
        saved.save(folder.work)
        if events:
            events.save(folder.work, saved)
        folder.draft.data_digest = folder.record.data_digest
        folder.commit(keep=[*folder.record.files, REPORT])


def _is_temporary(name: str) -> bool:
    return name.startswith(f"{CHECKPOINTS}/") or name.endswith(PARTIAL)


def _is_redirected_to(path: Path) -> bool:
    """After `> run.log`, that file is the user's, whoever wrote it before."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return True
    return False
