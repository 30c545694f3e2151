"""A Maildir as an account: one with `.Name` subfolders, or a folder of Maildirs as mbsync keeps them."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from tallybayes.mail import folders, packing
from tallybayes.mail.mime import MAX_MESSAGE_BYTES
from tallybayes.mail.sync.account import MAX_MESSAGES, NOT_JUNK_KEYWORDS, AccountError, Copy, Folders

_DELIVERED = ("new", "cur")  # in the order that a message goes, so that none is missed
_FILE_NAME = re.compile(r"(.*?)(?:([:;!]2,)([A-Za-z]*))?", re.S)
_SYNCHRONISER_UID = re.compile(r",U=\d+(?:,FMD5=\w+)?")


class Maildir:
    """Folders are known by their paths below the root."""

    def __init__(self, path: str, junk: str | None = None, kept: Sequence[str] = ()) -> None:
        self.name = os.path.realpath(os.path.expanduser(path))
        self._junk = junk
        self._kept = kept

    def folders(self) -> Folders:
        found = self._maildirs()
        roles = {folder: _role(folder) for folder in found}
        inbox = next((folder for folder in found if folder.casefold() in (".", "inbox")), None)
        if inbox is None:
            raise AccountError(f"{self.name}: not a Maildir: neither it nor an INBOX in it has a cur folder")
        junks = sorted((folder for folder in found if folders.role_of_file(folder) == folders.JUNK), key=len)
        junk = self._named(self._junk, found) if self._junk else next(iter(junks), "")
        kept = [self._named(name, found) for name in self._kept] or [f for f in found if not roles[f]]
        junk = junk or (".Junk" if inbox == "." else "Junk")
        if junk == inbox:
            raise AccountError("the inbox can't be the Junk folder")
        return Folders(inbox, junk, [folder for folder in kept if folder not in (inbox, junk)])

    def copies(self, folder: str) -> list[Copy]:
        not_junk = self._not_junk_letters(folder)
        found = {}
        for subfolder in _DELIVERED:
            with (
                suppress(FileNotFoundError),
                os.scandir(os.path.join(self.name, folder, subfolder)) as entries,
            ):
                for entry in entries:
                    if not entry.name.startswith(".") and entry.is_file():
                        with suppress(FileNotFoundError):  # a mail client has moved it
                            copy = _copy(folder, entry, not_junk)
                            found[copy.key] = copy
        return sorted(found.values(), key=lambda copy: (copy.arrived, copy.key))[-MAX_MESSAGES:]

    def fetch(self, copies: Sequence[Copy]) -> Iterator[tuple[Copy, bytes]]:
        for copy in copies:
            try:
                with open(copy.name, "rb") as file:
                    data = file.read(min(copy.size, MAX_MESSAGE_BYTES))
                    if data.startswith(packing.SIGNATURES):
                        data = packing.unpacked(data + file.read(), copy.name, MAX_MESSAGE_BYTES)
            except FileNotFoundError:
                continue
            yield copy, data

    def move(self, copy: Copy, junk: str) -> bool:
        self._create(junk)
        source_folder, name = os.path.split(copy.name)
        unique, marker, flags = _parts(name)
        # Keyword letters and a synchroniser's UID would mean something else in another folder.
        unique = _SYNCHRONISER_UID.sub("", unique)
        suffix = marker + "".join(filter(str.isupper, flags))
        target_folder = os.path.join(self.name, junk, os.path.basename(source_folder))
        if os.path.lexists(os.path.join(target_folder, unique + suffix)):
            unique = f"{os.urandom(4).hex()}.{unique}"
        try:
            os.rename(copy.name, os.path.join(target_folder, unique + suffix))
        except FileNotFoundError:
            return False
        return True

    def finish_move(self, copy: Copy) -> None:
        """Do nothing, since a rename is never half done."""

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def close(self) -> None:
        """Do nothing, since nothing stays open."""

    def _maildirs(self) -> list[str]:
        found = []
        for path, subfolders, _ in os.walk(self.name):
            if "cur" in subfolders:
                found.append(os.path.relpath(path, self.name))
            subfolders[:] = sorted(set(subfolders) - {*_DELIVERED, "tmp"})
        return found

    def _named(self, name: str, found: list[str]) -> str:
        for folder in (os.path.normpath(name), "." + name.replace("/", ".")):
            if folder in found:
                return folder
        raise AccountError(f"{self.name}: there is no folder {name!r}")

    def _not_junk_letters(self, folder: str) -> set[str]:
        """Return the flags by which Dovecot spells the keywords that mean "not junk"."""
        try:
            with open(os.path.join(self.name, folder, "dovecot-keywords"), "rb") as file:
                keywords = re.findall(rb"(?m)^(\d\d?) (\S+)", file.read().lower())
        except FileNotFoundError:
            return set()
        return {chr(ord("a") + int(number)) for number, keyword in keywords if keyword in NOT_JUNK_KEYWORDS}

    def _create(self, folder: str) -> None:
        like = os.stat(self.name)
        for subfolder in ("", "tmp", *_DELIVERED):
            path = os.path.join(self.name, folder, subfolder)
            with suppress(FileExistsError):
                os.mkdir(path, like.st_mode & 0o777)
                if hasattr(os, "geteuid") and os.geteuid() == 0:
                    os.chown(path, like.st_uid, like.st_gid)


def _role(folder: str) -> str:
    """Return the role of a folder, or of any that it lies in, other than the inbox."""
    roles = map(folders.role_of, re.split(r"[./\\]", folder))
    return next((role for role in roles if role and role != folders.INBOX), "")


def _parts(name: str) -> tuple[str, str, str]:
    """Split a file's name into its unique part, the marker of its flags, and the flags."""
    match = _FILE_NAME.fullmatch(name)
    assert match is not None
    return match[1], match[2] or "", match[3] or ""


def _copy(folder: str, entry: os.DirEntry[str], not_junk: set[str]) -> Copy:
    status = entry.stat()
    unique, _, flags = _parts(entry.name)
    key = os.fsencode(unique)
    return Copy(
        folder,
        key,
        origin=b"%s %d" % (key, status.st_ctime_ns),
        arrived=status.st_mtime,
        size=status.st_size,
        read="S" in flags,
        deleted="T" in flags,
        wanted=not {"F", "R", *not_junk}.isdisjoint(flags),
        name=entry.path,
    )
