"""The spamd server, on sockets that these tests make, with real spamc where it is installed."""

import os
import re
import signal
import socket
import sqlite3
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mail.support import EXAMPLES, HAM, SPAM, fuzz, mail, needs, numbered, serving

from tallybayes.errors import TallyBayesError
from tallybayes.mail import SpamFilter, read_messages, spamd
from tallybayes.mail.listening import AllowList, tcp_listener, unix_listener
from tallybayes.mail.users import Filters, store_name

PING, PONG = b"PING SPAMC/1.5\r\n\r\n", b"SPAMD/1.5 0 PONG\r\n"
MAX_BYTES = 2_000_000


@contextmanager
def socket_path():
    with TemporaryDirectory() as folder:  # pytest's own folders can be too long for a socket's name
        yield os.path.join(folder, "socket")


@pytest.fixture(scope="module")
def server(original_db):
    with socket_path() as path, serving(original_db, "--socket", path, "--max-bytes", MAX_BYTES) as running:
        yield running


def connect(server):
    host, _, port = server.address.rpartition(":")
    connection = socket.socket(socket.AF_INET if host else socket.AF_UNIX)
    connection.settimeout(60)
    connection.connect((host, int(port)) if host else server.address)
    return connection


def read_all(connection):
    return b"".join(iter(partial(connection.recv, 1 << 16), b""))


def ask(server, data):
    with connect(server) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return read_all(connection)


def request(verb, message, headers=b"", version=b"1.5"):
    return b"%s SPAMC/%s\r\n%sContent-length: %d\r\n\r\n%s" % (verb, version, headers, len(message), message)


def spamc(server, *options, given=b""):
    host, _, port = server.address.rpartition(":")
    place = ["-d", host, "-p", port] if host else ["-U", server.address]
    command = ["spamc", "-F", os.devnull, "-x", "-s", "9000000", *place, *options]
    done = subprocess.run(command, input=given, capture_output=True)
    return done.returncode, done.stdout


@needs("spamc")
def test_spamc_gets_verdicts_symbols_and_reports(server, trained):
    assert spamc(server, "-K")[0] == 0
    for status, message in enumerate((HAM, SPAM)):
        verdict = trained.check(message)
        score = f"{verdict.score}/5.0\n".encode()
        report = f"{trained.explain(message, 10)}\n".encode()
        assert spamc(server, "-c", given=message) == (status, score)
        assert spamc(server, "-y", given=message) == (0, verdict.symbol.encode())
        assert spamc(server, "-R", given=message) == (0, score + report)
        assert spamc(server, "-r", given=message) == (0, report if verdict.is_spam else b"")


@needs("spamc")
@pytest.mark.parametrize("options", [[], ["--headers"]])
def test_spamc_gets_the_whole_stamped_message(server, trained, options):
    for message in (
        SPAM,
        b"X-Spam-Flag: YES\n" + HAM,
        HAM.replace(b"\n", b"\r\n"),
        HAM + b"long\n" * 300_000,
    ):
        assert spamc(server, *options, given=message) == (0, trained.filter(message))


@needs("spamc")
def test_spamc_sees_refusals_as_failures(server):
    status, output = spamc(server, "-L", "spam", given=HAM)  # TELL is off by default
    assert status != 0
    assert b"learned" not in output
    assert spamc(server, given=HAM + bytes(MAX_BYTES))[0] != 0


@needs("spamc")
def test_spamc_teaches_over_tcp_and_other_learners_are_seen(db, trained):
    with serving(db, "--listen", "127.0.0.1:0", "--allow-tell") as server:
        for label, reply, counts in [
            ("spam", b"successfully", (24, 25)),
            ("spam", b"already", (24, 25)),
            ("ham", b"successfully", (25, 24)),
            ("forget", b"successfully", (24, 24)),
            ("forget", b"already", (24, 24)),
        ]:
            assert reply in spamc(server, "-L", label, given=SPAM)[1]
            assert trained.status()[1:3] == counts
        before = spamc(server, "-c", given=numbered(1))[1]
        trained.learn(numbered(1), spam=True)
        assert (
            before
            != spamc(server, "-c", given=numbered(1))[1]
            == b"%.1f/5.0\n" % trained.check(numbered(1)).score
        )
        db.write_bytes(b"damaged" * 1000)
        assert re.fullmatch(rb"SPAMD/1.0 69 .*\r\n", ask(server, request(b"CHECK", HAM)))


def test_exim_gets_the_verdict_straight_after_the_status(server):
    reply = ask(server, request(b"REPORT", SPAM, b"User: ../../nobody\r\n", b"1.2"))
    assert re.match(rb"SPAMD/1.1 0 EX_OK\r\nSpam: True ; \d+\.\d / 5\.0\r\n\r\nspam: ", reply)


def test_an_empty_message_never_gets_an_empty_reply(server):
    assert re.search(rb"\r\n\r\nX-Spam-Status: No", ask(server, request(b"PROCESS", b"")))


def test_compression_and_a_missing_length_change_nothing(server):
    plain = ask(server, request(b"CHECK", SPAM))
    assert ask(server, request(b"CHECK", zlib.compress(SPAM), b"Compress: zlib\r\n")) == plain
    assert ask(server, b"CHECK SPAMC/1.5\r\n\r\n" + SPAM) == plain
    assert ask(server, b"SKIP SPAMC/1.5\r\n\r\n") == b""


BAD_REQUESTS = {
    "another protocol": b"GET / HTTP/1.1\r\n\r\n",
    "nothing": b"",
    "endless headers": b"CHECK SPAMC/1.5\r\n" + b"User: x\r\n" * 2000,
    "negative length": b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n",
    "cut short": request(b"PROCESS", HAM)[:-10],
    "too long": request(b"PROCESS", HAM) + b"more",
    "oversized": request(b"CHECK", bytes(MAX_BYTES + 1)),
    "oversized with no length": b"CHECK SPAMC/1.5\r\n\r\n" + bytes(MAX_BYTES + 1),
    "zip bomb": request(b"CHECK", zlib.compress(bytes(MAX_BYTES + 1)), b"Compress: zlib\r\n"),
    "not zlib": request(b"CHECK", HAM, b"Compress: zlib\r\n"),
}


@pytest.mark.parametrize("name", BAD_REQUESTS)
def test_a_bad_request_gets_one_line_of_error(server, name):
    assert re.fullmatch(rb"SPAMD/1.0 76 [ -~]+\r\n", ask(server, BAD_REQUESTS[name]))


def test_many_clients_at_once_each_get_their_own_answer(server, trained):
    messages = list(map(numbered, range(60)))
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda message: ask(server, request(b"PROCESS", message)), messages)
        assert [reply.partition(b"\r\n\r\n")[2] for reply in replies] == list(map(trained.filter, messages))


def test_idle_clients_block_nobody_and_are_dropped(db):
    with socket_path() as path, serving(db, "--socket", path, "--workers", 1, "--timeout", 1) as server:
        with ExitStack() as stack:
            idle = [stack.enter_context(connect(server)) for _ in range(200)]
            idle[-1].sendall(request(b"CHECK", HAM)[:-1])
            assert ask(server, PING) == PONG
            assert re.match(rb"SPAMD/1.0 79 ", read_all(idle[0]))
            assert read_all(idle[-1]).startswith(b"SPAMD/1.0 79 ")
        children = Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children")
        if children.exists():  # a worker that dies is replaced
            os.kill(int(children.read_text()), signal.SIGKILL)
            assert b"replaced" in server.process.stderr.readline().encode()
            assert ask(server, PING) == PONG


def test_sigterm_finishes_open_requests_and_removes_the_socket(db):
    with socket_path() as path, serving(db, "--socket", path, "--workers", 1, "--quiet") as server:
        assert os.stat(path).st_mode & 0o777 == 0o600
        with connect(server) as connection:
            data = request(b"CHECK", SPAM)
            connection.sendall(data[:-1])
            assert ask(server, PING) == PONG  # so the first connection has been accepted
            server.process.terminate()
            connection.sendall(data[-1:])
            assert b"Spam: True" in read_all(connection)
        assert (server.process.wait(), server.process.stderr.read()) == (0, "")
        assert not os.path.exists(path)


def test_500_paused_clients_are_all_served_and_sighup_is_survived(db):
    data = request(b"CHECK", SPAM)
    with socket_path() as path, serving(db, "--socket", path, "--workers", 1) as server, ExitStack() as stack:
        clients = [stack.enter_context(connect(server)) for _ in range(500)]
        for client in clients:
            client.sendall(data[:100])
        server.process.send_signal(signal.SIGHUP)
        assert ask(server, PING) == PONG
        for client in clients:
            client.sendall(data[100:])
        assert all(b"Spam: True" in read_all(client) for client in clients)
        assert server.process.poll() is None


@pytest.mark.parametrize("lock", ["BEGIN IMMEDIATE", "BEGIN EXCLUSIVE", "BEGIN; SELECT * FROM state"])
def test_a_tell_that_waits_for_a_lock_holds_up_no_check(db, lock):
    with (
        socket_path() as path,
        serving(db, "--socket", path, "--workers", 1, "--allow-tell") as server,
        closing(sqlite3.connect(db)) as other,
        connect(server) as teller,
    ):
        other.executescript(lock)
        teller.sendall(request(b"TELL", HAM, b"Message-class: ham\r\nSet: local\r\n"))
        assert all(b"Spam: True" in ask(server, request(b"CHECK", SPAM)) for _ in range(10))
        other.rollback()
        assert b"DidSet" in read_all(teller)


def test_each_user_has_a_store_and_each_verdict_a_line_in_the_log(db, trained, tmp_path):
    stores = tmp_path / "users"
    with (
        socket_path() as path,
        serving(db, "--socket", path, "--allow-tell", "--user-stores", stores) as server,
    ):

        def tell(user, message, label):
            ask(
                server,
                request(b"TELL", message, b"User: %s\r\nMessage-class: %s\r\nSet: local\r\n" % (user, label)),
            )
            assert f"learnt {label.decode()} user=" in server.process.stderr.readline()

        def check(user):
            reply = ask(server, request(b"CHECK", SPAM, b"User: %s\r\n" % user))
            return b"Spam: True" in reply, server.process.stderr.readline()

        tell(b"../mail", SPAM, b"ham")
        with SpamFilter(stores / "ann@example.org.db") as own:  # she loves prizes
            own.learn(read_messages(EXAMPLES / "ham.mbox"), spam=True)
            assert check(b"ann@example.org")[0]  # the shared store answers until hers is ready
            own.learn(read_messages(EXAMPLES / "spam.mbox"), spam=False)
        assert not check(b"Ann@Example.org")[0]
        is_spam, line = check(b"bob\x1b[2J")
    assert is_spam
    assert re.fullmatch(
        r"tallybayes: spam score=[\d.]+ user='bob\\x1b\[2j' bytes=\d+ id='<\w+@offers.example>'\n", line
    )
    assert sorted(os.listdir(stores)) == ["%2E.%2Fmail.db", "ann@example.org.db"]
    assert trained.status()[1:3] == (24, 24)


@fuzz
@given(st.binary(min_size=1, max_size=300) | st.sampled_from([b".", b"..", b"/a", b"a/../..", b"~", b"-a"]))
def test_any_users_name_gives_one_plain_file(user):
    assert re.fullmatch(r"[\w%@+=~][\w%@+.~-]{0,200}\.db", store_name(user.decode("latin-1")), re.ASCII)


def test_a_stale_socket_is_replaced_but_not_a_live_one_or_a_file():
    with socket_path() as path:
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(path)
        with unix_listener(path, 0o600), pytest.raises(TallyBayesError, match="in use"):
            unix_listener(path, 0o600).__enter__()
        Path(path).write_text("precious")
        with pytest.raises(TallyBayesError, match="in use"):
            unix_listener(path, 0o600).__enter__()
        assert Path(path).read_text() == "precious"


def test_only_loopback_and_allowed_clients_are_admitted(monkeypatch):
    peers = [(address, 1) for address in ("127.0.0.1", "::1", "192.0.2.7", "198.51.100.7")]
    assert list(map(AllowList().admits, peers)) == [True, True, False, False]
    assert list(map(AllowList(["192.0.2.0/24"]).admits, peers)) == [True, True, True, False]
    monkeypatch.delattr(socket, "create_server")  # nothing is bound, even if the guard fails
    with pytest.raises(TallyBayesError, match="--allow"):
        tcp_listener("0.0.0.0:0", AllowList()).__enter__()


@pytest.mark.parametrize("option", ["--workers=0", "--timeout=nan", "--socket-mode=9", "--allow=nonsense"])
def test_bad_options_are_named(option, tmp_path):
    done = mail("serve", "--socket", tmp_path / "socket", option, timeout=60)
    assert done.returncode in (1, 2)
    assert option.partition("=")[0] in done.stderr.decode().splitlines()[-1]


_PIECES = [b"Content-length: ", b"Compress: zlib", b"Set: local", b"Remove: local", b"Message-class: ham"]
_PIECES += [b"\r\n", b"\r\n", b"\r\n\r\n", b"0", b"4", b"text", zlib.compress(b"text")]


@fuzz
@given(
    st.sampled_from([b"CHECK", b"TELL", b"HEADERS", b"REPORT_IFSPAM", b"PING", b"\xff"]),
    st.lists(st.sampled_from(_PIECES) | st.binary(max_size=3), max_size=12).map(b"".join),
)
def test_any_request_is_answered_or_refused(verb, rest):
    with SpamFilter(":memory:") as spam_filter:
        try:
            parsed = spamd.parse_request(bytearray(verb + b" SPAMC/1.5\r\n" + rest), True, 100)
            reply = spamd.answer(parsed, Filters(spam_filter, None), allow_tell=True).reply
        except spamd.Refusal as refusal:
            reply = refusal.reply
    assert re.match(rb"SPAMD/1\.\d (0|76) ", reply)
