"""A Dovecot of the tests' own, on loopback, with virtual users and a certificate that signs itself."""

import grp
import itertools
import os
import pwd
import socket
import ssl
import subprocess
import time
from contextlib import contextmanager, suppress

from imapclient import IMAPClient
from mail.support import program_path

PASSWORD = "sésame ouvre-toi"
_CONFIGURATION = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
listen = 127.0.0.1
protocols = imap
ssl_cert = <{folder}/certificate.pem
ssl_key = <{folder}/key.pem
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
default_internal_user = {internal.pw_name}
default_internal_group = {group}
default_login_user = {login}
first_valid_uid = 1
mail_location = maildir:~/Maildir
mail_fsync = never
passdb {{
  driver = passwd-file
  args = {folder}/passwords
}}
userdb {{
  driver = static
  args = uid={owner.pw_uid} gid={owner.pw_gid} home={folder}/home/%u allow_all_users=yes
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {plain_port}
  }}
  inet_listener imaps {{
    port = {port}
  }}
}}
namespace inbox {{
  inbox = yes
  mailbox {junk} {{
    auto = create
    special_use = \\Junk
  }}
  mailbox Everything {{
    auto = create
    special_use = \\All
  }}
  mailbox Corb {{
    auto = create
    special_use = \\Trash
  }}
}}
"""


# Below the range from which the system numbers other sockets, since a port is unbound until its server starts.
_PORTS = itertools.count(20_000 + os.getpid() % 100 * 100)


def free_port():
    """A port that nothing listens on, and that no earlier call gave."""
    while True:
        port = next(_PORTS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


class Dovecot:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.plain_port = free_port()
        self.certificate = str(folder / "certificate.pem")
        self.configuration = str(folder / "dovecot.conf")
        self._numbers = itertools.count()

    def new_user(self):
        return f"user{next(self._numbers)}@example.org"

    def client(self, user):
        context = ssl.create_default_context(cafile=self.certificate)
        client = IMAPClient("127.0.0.1", self.port, ssl_context=context, timeout=60)
        client.plain_login(user, PASSWORD)
        return client

    def doveadm(self, *arguments):
        subprocess.run([program_path("doveadm"), "-c", self.configuration, *arguments], check=True)


@contextmanager
def running_dovecot(folder, settings="", junk="Unwanted"):
    """By default, only their special use tells Junk and Trash."""
    server = Dovecot(folder)
    me = pwd.getpwuid(os.getuid())
    owner, internal, login = [me] * 3 if me.pw_uid else map(pwd.getpwnam, ("nobody", "dovecot", "dovenull"))
    (folder / "home").mkdir()
    os.chown(folder / "home", owner.pw_uid, owner.pw_gid)
    users = "".join(f"user{number}@example.org:{{PLAIN}}{PASSWORD}\n" for number in range(100))
    (folder / "passwords").write_text(users + "ascii@example.org:{PLAIN}plain-secret\n", encoding="utf-8")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    subprocess.run([*request.split(), *files.split()], cwd=folder, check=True, capture_output=True)
    text = _CONFIGURATION.format(
        owner=owner,
        internal=internal,
        login=login.pw_name,
        group=grp.getgrgid(internal.pw_gid).gr_name,
        junk=junk,
        **vars(server),
    )
    (folder / "dovecot.conf").write_text(text + settings)
    with subprocess.Popen([program_path("dovecot"), "-F", "-c", server.configuration]) as process:
        try:
            log = folder / "log"
            wait_for(
                lambda: process.poll() is not None or (log.exists() and "starting up" in log.read_text())
            )
            assert process.poll() is None
            yield server
        finally:
            process.terminate()
