"""The manual's recipes for servers, each run by the real program from a folder of its own."""

import grp
import mailbox
import os
import pwd
import shlex
import shutil
import smtplib
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from mail.dovecot import free_port, running_dovecot, wait_for
from mail.support import HAM, SPAM, letter, needs, open_folder, program_path, recipe, serving

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="mail servers change user, so they need root")

FORGED_HAM = b"X-Spam-Flag: YES\n" + HAM
GROUP = "mail"  # stands for the manual's group


@pytest.fixture
def folder():
    with open_folder() as folder:
        yield folder


def adapted(title, folder):
    text = recipe(title).replace("/run/tallybayes", str(folder)).replace("/etc/dovecot", str(folder))
    return text.replace("groups = tallybayes", f"groups = {GROUP}")


@contextmanager
def filter_running(db, folder):
    path = folder / "spamd.sock"
    with serving(db, "--socket", path, "--socket-mode", "660", "--allow-tell", "--workers", 1):
        shutil.chown(path, group=GROUP)
        yield


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def owned_folder(path, user):
    path.mkdir()
    shutil.chown(path, user)
    return path


def take_delivery(path):
    """Wait for one message in a Maildir, and return its verdict headers."""
    (file,) = wait_for(lambda: list(path.glob("new/*")))
    message = mailbox.MaildirMessage(file.read_bytes())
    file.unlink()
    assert message["Subject"]
    return message.get_all("X-Spam-Flag"), (message["X-Spam-Status"] or "").partition(",")[0]


_POSTFIX = """
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = {folder}/log
maillog_file_prefixes = {folder}
myhostname = mx.example.org
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mydestination =
alias_maps =
smtpd_peername_lookup = no
default_transport = error
relay_transport = error
virtual_mailbox_domains = example.org
virtual_mailbox_base = {folder}/home
virtual_mailbox_maps = static:Maildir/
virtual_uid_maps = static:{user.pw_uid}
virtual_gid_maps = static:{user.pw_gid}
"""
_POSTFIX_SERVICES = """
127.0.0.1:{port} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
error unix - - n - - error
virtual unix - n n - - virtual
proxymap unix - - n - - proxymap
anvil unix - - n - 1 anvil
postlog unix-dgram n - n - 1 postlogd
"""


@needs("postfix")
@needs("spamass-milter")
@needs("spamc")
def test_postfix_with_the_milter_marks_spam_and_delivers_through_a_restart(db, folder):
    port = free_port()
    for name in ("etc", "queue"):
        (folder / name).mkdir()
    owned_folder(folder / "home", "nobody")
    settings = _POSTFIX.format(folder=folder, user=pwd.getpwnam("nobody"))
    (folder / "etc/main.cf").write_text(settings + adapted("/etc/postfix/main.cf", folder))
    (folder / "etc/master.cf").write_text(_POSTFIX_SERVICES.format(port=port))
    for name in ("main.cf", "master.cf"):
        os.utime(folder / "etc" / name, (0, 0))  # Postfix waits for a file that has just been written
    postfix = [program_path("postfix"), "-c", folder / "etc"]
    milter_socket = owned_folder(folder / "queue/spamass", "spamass-milter") / "spamass.sock"
    (options,) = shlex.split(adapted("/etc/default/spamass-milter", folder), comments=True)
    milter = [program_path("spamass-milter"), "-p", milter_socket, *options.removeprefix("OPTIONS=").split()]

    def send(message):
        # From another loopback address, since the recipe skips this machine's own mail.
        with smtplib.SMTP("127.0.0.1", port, "client.example", 60, ("127.0.0.2", 0)) as client:
            client.sendmail("someone@example.org", "ann@example.org", message.replace(b"\n", b"\r\n"))
        return take_delivery(folder / "home/Maildir")

    with ExitStack() as stack:
        process = stack.enter_context(
            running(milter, user="spamass-milter", extra_groups=[grp.getgrnam(GROUP).gr_gid])
        )
        stack.callback(process.kill)  # it takes seconds to notice SIGTERM
        wait_for(milter_socket.exists)
        shutil.chown(milter_socket, "postfix")  # as Debian's service does
        subprocess.run([*postfix, "start"], check=True)
        stack.callback(subprocess.run, [*postfix, "stop"])
        with filter_running(db, folder):
            assert send(SPAM) == (["YES"], "Yes")
            assert send(FORGED_HAM) == (None, "No")
        assert send(HAM) == (None, "")
        process.kill()
        assert send(HAM) == (None, "")
    assert "bounced" not in (folder / "log").read_text()


_EXIM = """
exim_user = nobody
exim_group = {group}
exim_path = {program}
deliver_drop_privilege = true
keep_environment =
primary_hostname = mx.example.org
spool_directory = {folder}/spool
log_file_path = {folder}/spool/%s.log
acl_smtp_rcpt = accept
acl_smtp_data = data
{main}
begin acl
data:
{acl}
accept
begin routers
everything:
  driver = accept
  transport = maildir
begin transports
maildir:
  driver = appendfile
  directory = {folder}/home/Maildir
  maildir_format
  user = nobody
  group = {group}
"""


@needs("exim4")
def test_exim_marks_spam_and_delivers_while_the_server_is_down(db, folder):
    program = program_path("exim4")
    for name in ("home", "spool"):
        owned_folder(folder / name, "nobody")
    sections = {"main": adapted("Exim's main section", folder), "acl": adapted("Exim's DATA ACL", folder)}
    (folder / "exim.conf").write_text(_EXIM.format(folder=folder, group=GROUP, program=program, **sections))
    exim = [program, "-C", folder / "exim.conf"]
    if b"Content_Scanning" not in subprocess.check_output([*exim[:2], os.devnull, "-bV"]):
        pytest.skip("this Exim can't scan content")

    def send(message):
        session = (
            b"HELO client.example\nMAIL FROM:<a@example.org>\nRCPT TO:<ann@example.org>\nDATA\n%s.\nQUIT\n"
        )
        done = subprocess.run([*exim, "-bs", "-odi"], input=session % message, capture_output=True)
        assert b"250 OK id=" in done.stdout, done
        return take_delivery(folder / "home/Maildir")

    with filter_running(db, folder):
        assert send(SPAM) == (["YES"], "Yes")
        assert send(FORGED_HAM) == (None, "")
    assert send(SPAM) == (None, "")


@needs("dovecot")
@needs("sievec")
@needs("spamc")
def test_dovecot_files_spam_and_learns_from_virtual_users(db, trained, folder):
    (folder / "sieve").mkdir()
    for name in ("file.sieve", "spam.sieve", "ham.sieve", "read.sieve", "trash.sieve", "teach"):
        (folder / "sieve" / name).write_text(adapted(f"/etc/dovecot/sieve/{name}", folder))
    (folder / "sieve/teach").chmod(0o755)
    settings = adapted("/etc/dovecot/conf.d/95-tallybayes.conf", folder) + "protocols = imap lmtp\n"
    with filter_running(db, folder), running_dovecot(folder, settings, junk="Junk") as server:
        subprocess.run(["sievec", "-c", server.configuration, folder / "sieve"], check=True)
        user = server.new_user()
        with smtplib.LMTP(str(folder / "run/lmtp"), local_hostname="mx.example.org") as lmtp:
            for message in (SPAM, HAM):
                lmtp.sendmail("a@example.org", user, trained.filter(message).replace(b"\n", b"\r\n"))
        with server.client(user) as client:

            def newest(folder):
                client.select_folder(folder)
                return max(client.search("ALL"))

            def move(source, target):
                if not client.folder_exists(target):
                    client.create_folder(target)
                client.move(newest(source), target)
                return trained.status()[1:3]

            assert [client.select_folder(name)[b"EXISTS"] for name in ("INBOX", "Junk")] == [1, 1]
            assert trained.status()[1:3] == (24, 24)  # its own verdict teaches it nothing
            client.fetch(newest("INBOX"), ["BODY[]"])
            assert trained.status()[1:3] == (25, 24)
            assert move("INBOX", "Trash") == (24, 24)
            assert move("Junk", "INBOX") == (25, 24)
            assert move("INBOX", "Trash") == (25, 24)
            client.append("INBOX", letter(0, True))
            client.add_flags(newest("INBOX"), [rb"\Seen"])
            assert trained.status()[1:3] == (26, 24)
            assert move("INBOX", "Junk") == (25, 25)
            for number, trash in enumerate(("Deleted Items", "Deleted Messages", "INBOX.Trash"), 1):
                client.append("Junk", letter(number, True))
                assert move("Junk", trash) == (25, 25 + number)
