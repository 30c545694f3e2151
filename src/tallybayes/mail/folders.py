"""What a mail folder is for, judging by its name."""

from contextlib import suppress

INBOX = "inbox"
JUNK = "junk"
TRASH = "trash"
OUTGOING = "outgoing"

_NAMES = {
    INBOX: "inbox, 收件箱",
    JUNK: "junk, spam, junk e-mail, junk email, junk mail, bulk mail, junk-e-mail, spamverdacht,"
    " courrier indésirable, indésirables, correo no deseado, posta indesiderata, lixo eletrônico,"
    " ongewenste e-mail, спам, 垃圾邮件, 垃圾郵件, 垃圾箱, 迷惑メール",
    TRASH: "trash, bin, deleted, deleted items, deleted messages, papierkorb, gelöschte elemente, gelöscht,"
    " corbeille, éléments supprimés, papelera, elementos eliminados, cestino, lixeira, prullenbak, kosz,"
    " корзина, удаленные, 已删除, 已删除邮件, 已刪除郵件, 废纸篓, 垃圾桶, ゴミ箱",
    OUTGOING: "sent, sent items, sent mail, sent messages, outbox, drafts, templates, gesendet, entwürfe,"
    " envoyés, brouillons, enviados, borradores, 已发送, 已发送邮件, 草稿, 草稿箱",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split(", ")}


def role_of(name: str) -> str:
    """Return INBOX, JUNK, TRASH or OUTGOING, or "" for any other folder.

    Examples
    --------
    >>> role_of("Deleted Items"), role_of("&V4NXPpCuTvY-"), role_of("Receipts")
    ('trash', 'junk', '')
    """
    if "&" in name and name.isascii():  # Maildirs spell other letters in IMAP's UTF-7
        with suppress(UnicodeError):
            name = name.replace("&", "+").replace(",", "/").encode().decode("utf-7")
    return _ROLES.get(name.casefold(), "")


def role_of_file(name: str) -> str:
    """Do as `role_of` for a folder or an mbox on disk, such as `INBOX.Junk` or `Junk.mbox`."""
    return role_of(name.removesuffix(".mbox").removesuffix(".sbd").rpartition(".")[2])
