"""The command line, and the manual's examples and recipes."""

import json
import mailbox
import os
import re
import subprocess

import pytest
from mail.support import EXAMPLES, HAM, MANUAL, ROOT, SCRIPTS, SPAM, contents, mail, mbox, needs

from tallybayes.cli import main
from tallybayes.mail import read_messages, tokens_of

PATH = SCRIPTS + os.pathsep + os.defpath


def block(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.S)[1]


@pytest.fixture
def command(capsys, db):
    def command(name, *arguments):
        status = main(["mail", name, "--db", str(db), *map(str, arguments)])
        return status, *capsys.readouterr()

    return command


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return lambda script: subprocess.check_output(
        ["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": PATH}, encoding="utf-8"
    )


def test_check_prints_verdict_full_probability_and_a_harmless_source(command, trained, tmp_path):
    path = tmp_path / "a\tb\n\x1b[2J"
    path.write_bytes(HAM)
    probability = trained.check(HAM).probability
    assert command("check", path) == (0, f"ham\t{probability!r}\t{tmp_path}/a\\tb\\n\\x1b[2J\n", "")
    assert command("check", "--ham-cutoff", 0, path)[1].startswith("unsure\t")
    assert json.loads(command("check", "--json", path)[1])["source"] == str(path)


def test_json_reports_follow_learning_and_forgetting(command, db):
    prize = EXAMPLES / "unseen" / "prize.eml"

    def report(*arguments):
        return json.loads(command(*arguments, "--json")[1])

    assert report("learn", "--ham", prize)["learnt"] == 1
    assert report("learn", "--spam", prize)["corrected"] == 1
    assert report("status").items() >= {"path": str(db), "ham": 24, "spam": 25, "ready": True}.items()
    assert len(report("explain", "--top", 3, prize)["clues"]) == 3
    assert report("forget", prize)["forgotten"] == 1
    assert report("evaluate", "--ham", prize, "--spam", EXAMPLES / "spam.mbox")["lost"] == [str(prize)]


def test_an_untaught_store_says_where_it_is_and_what_it_needs(command, db):
    db.unlink()
    assert re.search(f"{db}.*ready +no: it needs 10 ham", command("status")[1], re.S)
    _, verdicts, warning = command("check", EXAMPLES / "spam.mbox")
    assert (verdicts.count("unsure\t0.5\t"), str(db) in warning) == (24, True)


@pytest.mark.parametrize(("name", "cause"), [("missing", "No such file"), ("empty", "no messages")])
def test_a_bad_path_is_one_line_of_error_and_nothing_is_learnt(command, db, tmp_path, name, cause):
    (tmp_path / "empty").mkdir()
    before = contents(db)
    status, _, error = command("learn", "--spam", EXAMPLES / "unseen", tmp_path / name)
    assert status == 1
    assert re.fullmatch(f"tallybayes: {tmp_path / name}: {cause}.*\n", error)
    assert contents(db) == before


def test_tokens_reads_standard_input():
    assert mail("tokens", given=SPAM).stdout.decode().splitlines() == tokens_of(SPAM)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["serve", "--help"], {"numpy", "numba"}), (["filter"], {"numba", "scipy", "sklearn", "pyarrow"})],
)
def test_starting_loads_nothing_heavy(db, arguments, unwanted):
    environment = {"PYTHONPROFILEIMPORTTIME": "1", "TALLYBAYES_UNCOMPILED_STEPS": "300000"}
    done = mail(*arguments, "--db", db, given=HAM, env=os.environ | environment)
    loaded = set(re.findall(r"\| +(\w+)$", done.stderr.decode(), re.M))
    assert "tallybayes" in loaded
    assert not loaded & unwanted


def test_the_manual_names_every_command_and_option(capsys):
    def usage(*names):
        with pytest.raises(SystemExit):
            main(["mail", *names, "--help"])
        return capsys.readouterr().out

    names = re.findall(r"^    (\w+) ", usage(), re.M)
    assert len(names) == 13
    for name in names:
        assert re.search(rf"^\| (`\w+ FILE`, )?`{name}", MANUAL, re.M)
        assert "example:" in usage(name)
        assert not {option for option in re.findall(r"--[a-z-]+", usage(name)) if option not in MANUAL} - {
            "--help"
        }


def test_the_manuals_takeout_steps_make_a_ready_filter(shell, tmp_path):
    export = tmp_path / "Takeout" / "Mail" / "All mail Including Spam and Trash.mbox"
    export.parent.mkdir(parents=True)
    export.write_bytes(
        mbox(
            b"X-Gmail-Labels: %s,Opened\n%s" % (label, message.data.partition(b"\n")[2])
            for label, name in ((b"Inbox", "ham.mbox"), (b"Spam", "spam.mbox"))
            for message in read_messages(EXAMPLES / name)
        )
    )
    assert re.search("caught: 24 of 24.*ham +24\nspam +24\n.*ready +yes", shell(block("sh")), re.S)


@pytest.mark.parametrize(
    "agent",
    [
        pytest.param(["procmail", "-m"], marks=needs("procmail")),
        pytest.param(["maildrop"], marks=needs("maildrop")),
    ],
)
def test_the_manuals_recipes_sort_mail_and_defer_on_failure(agent, db, tmp_path):
    inbox = mailbox.Maildir(tmp_path / "Maildir")
    junk = inbox.add_folder("Junk")

    def deliver(message, path=PATH):
        settings = {
            "HOME": tmp_path,
            "DEFAULT": f"{tmp_path}/Maildir/",
            "PATH": path,
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "TALLYBAYES_MAIL_DB": db,
        }
        recipe = tmp_path / "recipe"
        recipe.write_text(
            "".join(f'{name}="{value}"\n' for name, value in settings.items()) + block(agent[0])
        )
        recipe.chmod(0o600)
        return subprocess.run([*agent, recipe], input=message, cwd=tmp_path).returncode

    assert [deliver(SPAM), deliver(b"x-spam-flag: YES\n" + HAM), deliver(HAM, path=tmp_path)] == [0, 0, 75]
    for folder, message in ((inbox, HAM), (junk, SPAM)):
        (delivered,) = map(folder.get_bytes, folder.keys())
        assert message in delivered
        assert b"X-Spam-Status: " in delivered
