"""An IMAP account, always over verified TLS."""

import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from tallybayes.mail import folders
from tallybayes.mail.mime import MAX_MESSAGE_BYTES
from tallybayes.mail.sync.account import (
    MAX_MESSAGES,
    NOT_JUNK_KEYWORDS,
    AccountError,
    Copy,
    Folders,
    TemporaryError,
)

TIMEOUT_SECONDS = 60
_PORTS = {"imaps": 993, "imap": 143}
_FETCH_BYTES = 8 << 20
_FETCH_MESSAGES = 200
_MAX_IDLE_SECONDS = 600  # servers and routers drop connections that are silent for long
_WANTED_FLAGS = NOT_JUNK_KEYWORDS | {rb"\flagged", rb"\answered"}
_VIEW = "view"
_SPECIAL_USES = {
    rb"\junk": folders.JUNK,
    rb"\trash": folders.TRASH,
    rb"\sent": folders.OUTGOING,
    rb"\drafts": folders.OUTGOING,
    **dict.fromkeys((rb"\all", rb"\flagged", rb"\important"), _VIEW),
}


class Secret(NamedTuple):
    text: str
    is_token: bool
    """Whether it is an OAuth access token, and not a password."""


class Address(NamedTuple):
    scheme: str
    user: str
    host: str
    port: int

    @classmethod
    def parse(cls, url: str) -> Address:
        """Read `imaps://USER@HOST[:PORT]`, or `imap://` for STARTTLS. Errors never repeat the text."""
        usage = "an account is imaps://USER@HOST[:PORT], or imap:// for STARTTLS"
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            raise AccountError(usage) from None
        if parts.password is not None:
            raise AccountError("other users can see a password in the address: give it by --password-command")
        extra = parts.path.strip("/") or parts.query or parts.fragment
        if parts.scheme not in _PORTS or not parts.username or not parts.hostname or extra:
            raise AccountError(usage)
        user = unquote(parts.username)
        if not user.isprintable():
            raise AccountError(usage)
        return cls(parts.scheme, user, parts.hostname, port or _PORTS[parts.scheme])


class Imap:
    """Connects when it is first used, and again after a failure. `secret` is asked each time."""

    def __init__(
        self,
        address: Address,
        secret: Callable[[], Secret],
        junk: str | None = None,
        kept: Sequence[str] = (),
        ca_file: str | None = None,
    ) -> None:
        self.name = f"{address.user}@{address.host}"
        self._address = address
        self._secret = secret
        self._junk = junk
        self._kept = kept
        try:
            self._tls = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise AccountError(f"{ca_file}: can't read certificates: {error.strerror}") from None
        self._client: IMAPClient | None = None
        self._existing: set[str] = set()

    def folders(self) -> Folders:
        with self._session() as client:
            # The library gives a name of digits as a number.
            listed = [
                (str(name), {flag.lower() for flag in flags}, (delimiter or b"/").decode())
                for flags, delimiter, name in client.list_folders()
            ]
            prefix, foreign = _namespaces(client)
        self._existing = {name for name, flags, _ in listed if not flags & {rb"\noselect", rb"\nonexistent"}}
        personal = [row for row in listed if row[0] in self._existing and not row[0].startswith(foreign)]
        uses = {
            name: _SPECIAL_USES[flag] for name, flags, _ in personal for flag in flags & _SPECIAL_USES.keys()
        }
        junks = [name for name, use in uses.items() if use == folders.JUNK]
        named_junks = []
        ordinary = []
        for name, _, delimiter in personal:
            path = name.split(delimiter)
            roles = {folders.role_of(part) for part in path} - {"", folders.INBOX}
            lineage = (delimiter.join(path[: depth + 1]) for depth in range(len(path)))
            if folders.role_of(path[-1]) == folders.JUNK:
                named_junks.append(name)
            elif not roles and not any(folder in uses for folder in lineage):
                ordinary.append(name)
        for name in filter(None, (self._junk, *self._kept)):
            if name not in self._existing:
                raise AccountError(f"{self.name}: there is no folder {name!r}")
        junk = self._junk or [*junks, *sorted(named_junks, key=len), f"{prefix}Junk"][0]
        if junk.upper() == "INBOX":
            raise AccountError("the inbox can't be the Junk folder")
        kept = [name for name in self._kept or ordinary if name != junk and name.upper() != "INBOX"]
        self._existing.add("INBOX")
        return Folders("INBOX", junk, kept, frozenset(name for name, use in uses.items() if use == _VIEW))

    def copies(self, folder: str) -> list[Copy]:
        if folder not in self._existing:
            return []
        with self._session() as client:
            status = client.select_folder(folder, readonly=True)
            uids = sorted(client.search("ALL"))[-MAX_MESSAGES:] if status[b"EXISTS"] else []
            found = []
            for start in range(0, len(uids), 5 * _FETCH_MESSAGES):
                some = uids[start : start + 5 * _FETCH_MESSAGES]
                for uid, data in sorted(client.fetch(some, ["FLAGS", "INTERNALDATE", "RFC822.SIZE"]).items()):
                    if data.get(b"INTERNALDATE"):  # else it is news of another client's change
                        flags = {flag.lower() for flag in data[b"FLAGS"] if isinstance(flag, bytes)}
                        key = _key(status[b"UIDVALIDITY"], uid)
                        copy = Copy(
                            folder,
                            key,
                            origin=key,
                            arrived=data[b"INTERNALDATE"].timestamp(),
                            size=data[b"RFC822.SIZE"],
                            read=rb"\seen" in flags,
                            deleted=rb"\deleted" in flags,
                            wanted=bool(flags & _WANTED_FLAGS),
                            name=str(uid),
                        )
                        found.append(copy)
            return found

    def fetch(self, copies: Sequence[Copy]) -> Iterator[tuple[Copy, bytes]]:
        for batch in _batches(copies):
            with self._session() as client:
                self._select(client, batch[0], readonly=True)
                uids = [int(copy.name) for copy in batch]
                fetched = client.fetch(uids, [f"BODY.PEEK[]<0.{MAX_MESSAGE_BYTES}>"])
            for copy, uid in zip(batch, uids, strict=True):
                items = fetched.get(uid, {})
                if data := items.get(b"BODY[]<0>") or items.get(b"BODY[]"):
                    yield copy, data

    def move(self, copy: Copy, junk: str) -> bool:
        with self._session() as client:
            if junk not in self._existing:
                client.create_folder(junk)
                client.subscribe_folder(junk)
                self._existing.add(junk)
            self._select(client, copy, readonly=False)
            uid = int(copy.name)
            # The user may have read or moved it since it was listed.
            if uid not in client.search(["UID", uid, "UNSEEN", "UNDELETED"]):
                return False
            if client.has_capability("MOVE"):
                client.move([uid], junk)
            else:
                client.copy([uid], junk)
                _remove(client, uid)
        return True

    def finish_move(self, copy: Copy) -> None:
        with self._session() as client:
            self._select(client, copy, readonly=False)
            _remove(client, int(copy.name))

    def wait(self, seconds: float) -> None:
        if self._client is None or not self._client.has_capability("IDLE"):
            time.sleep(seconds)
            return
        with self._session() as client:
            client.select_folder("INBOX", readonly=True)
            client.idle()
            deadline = time.monotonic() + min(seconds, _MAX_IDLE_SECONDS)
            while (left := deadline - time.monotonic()) > 0:
                news = client.idle_check(left)
                if not news or any(b"EXISTS" in item for item in news):
                    break
            client.idle_done()

    def close(self) -> None:
        # Never IMAP's CLOSE, which would expunge whatever the user has marked as deleted.
        if self._client is not None:
            with suppress(OSError, IMAPClientError):
                self._client.shutdown()
        self._client = None

    def _select(self, client: IMAPClient, copy: Copy, readonly: bool) -> None:
        validity = client.select_folder(copy.folder, readonly=readonly)[b"UIDVALIDITY"]
        if _key(validity, int(copy.name)) != copy.key:
            raise TemporaryError(f"{self.name}: the server has renumbered {copy.folder}: sync again")

    @contextmanager
    def _session(self) -> Iterator[IMAPClient]:
        try:
            yield self._client or self._connect()
        except ssl.SSLCertVerificationError as error:
            self.close()
            raise AccountError(
                f"{self._address.host}: its certificate is not trusted ({error.verify_message});"
                " for a private authority, give --ca-file"
            ) from None
        except (OSError, IMAPClientError) as error:
            self.close()
            raise TemporaryError(f"{self.name}: {getattr(error, 'strerror', None) or error}") from None

    def _connect(self) -> IMAPClient:
        secret = self._secret()
        scheme, user, host, port = self._address
        client = IMAPClient(host, port, ssl=scheme == "imaps", ssl_context=self._tls, timeout=TIMEOUT_SECONDS)
        self._client = client
        client.normalise_times = False
        if scheme == "imap":
            if not client.has_capability("STARTTLS"):
                self.close()
                raise AccountError(f"{host} offers no STARTTLS, and the password is never sent without TLS")
            client.starttls(self._tls)
        try:
            if secret.is_token and client.has_capability("AUTH=XOAUTH2"):
                client.oauth2_login(user, secret.text)
            elif secret.is_token:
                client.oauthbearer_login(user, secret.text)
            elif (user + secret.text).isascii():
                client.login(user, secret.text)
            else:
                client.plain_login(user, secret.text)
        except LoginError as error:
            # The library reports a dropped connection as a refusal too.
            if isinstance(error.__context__, IMAPClientAbortError) or "[UNAVAILABLE]" in str(error):
                raise
            self.close()
            reason = str(error).replace(secret.text, "...").removeprefix("b'").removesuffix("'")
            raise AccountError(f"{self.name}: the server refuses the login: {reason}") from None
        return client


def _key(validity: int, uid: int) -> bytes:
    return b"%d %d" % (validity, uid)


def _namespaces(client: IMAPClient) -> tuple[str, tuple[str, ...]]:
    """Return what the user's own folders' names start with, and what other people's do."""
    if not client.has_capability("NAMESPACE"):
        return "", ()
    personal, others, shared = client.namespace()
    foreign = tuple(prefix for prefix, _ in (*(others or ()), *(shared or ())) if prefix)
    return personal[0][0] if personal else "", foreign


def _remove(client: IMAPClient, uid: int) -> None:
    client.add_flags([uid], [rb"\Deleted"], silent=True)
    # Without UIDPLUS, an expunge would take the user's own deleted messages too. So this one stays marked.
    if client.has_capability("UIDPLUS"):
        client.uid_expunge([uid])


def _batches(copies: Sequence[Copy]) -> Iterator[list[Copy]]:
    batch: list[Copy] = []
    size = 0
    for copy in copies:
        if batch and (size + copy.size > _FETCH_BYTES or len(batch) == _FETCH_MESSAGES):
            yield batch
            batch = []
            size = 0
        batch.append(copy)
        size += copy.size
    if batch:
        yield batch
