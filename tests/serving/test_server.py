"""`tallybayes serve` as a real process, on loopback, through a real HTTP client."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import httpx
import pandas as pd
import pytest
from cases import EXAMPLES
from cli.support import COMMAND, refusal, run
from openapi_spec_validator import validate

from tallybayes import load

ROWS = {"rows": ["Cold, and an hour late", "Hot and delicious"]}


class Server(NamedTuple):
    process: subprocess.Popen
    client: httpx.Client
    log: object


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


@contextmanager
def serving(model, folder, *options, **environment):
    log = folder / "server.log"
    with log.open("w") as stream:
        command = [*COMMAND, "serve", model, "--listen", "0", *options]
        process = subprocess.Popen(command, stderr=stream, env=os.environ | environment)
    try:
        eventually(lambda: process.poll() is not None or re.search(r"http://\S+\n", log.read_text()))
        assert process.poll() is None, log.read_text()
        address = re.search(r"http://\S+", log.read_text())[0]
        with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
            yield Server(process, client, log)
        assert "Traceback" not in log.read_text()
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def reviews(models, tmp_path_factory):
    options = ["--max-bytes", "200000", "--timeout", "2", "--allow-host", "models.example.com"]
    with serving(models / "reviews.model", tmp_path_factory.mktemp("log"), *options) as server:
        yield server.client


@pytest.fixture(scope="module")
def tickets(models, tmp_path_factory):
    with serving(models / "tickets.model", tmp_path_factory.mktemp("log"), "--top", "2") as server:
        yield server.client


def test_it_listens_on_loopback_and_answers_as_the_library_does(reviews, models):
    assert reviews.base_url.host == "127.0.0.1"
    texts = pd.read_csv(EXAMPLES / "reviews.csv").text.tolist()
    model = load(models / "reviews.model")
    for rows in (texts[:1], texts, texts * 20, [{"id": 7, "text": texts[0]}]):
        found = pd.DataFrame(reviews.post("/predict", json={"rows": rows}).json()["predictions"])
        same = (texts * 20)[: len(rows)]
        assert found.prediction.tolist() == model.predict(same).tolist()
        assert found[["p_bad", "p_good"]].to_numpy() == pytest.approx(model.predict_proba(same))
    assert reviews.post("/predict", json={"rows": []}).json() == {"predictions": []}


def test_its_records_are_the_command_lines_and_a_request_overrides_its_options(tickets, models):
    rows = json.loads(pd.read_csv(EXAMPLES / "tickets.csv").to_json(orient="records"))
    for options, flags in [
        ({}, ["--top", 2]),
        ({"top": None, "min_probability": 0.99}, ["--min-probability", 0.99]),
        ({"top": 1, "threshold": {"billing": 0.001}}, ["--top", 1, "--threshold", "billing=0.001"]),
        (
            {"priors": {"billing": 0.9}, "flag_novel": True},
            ["--top", 2, "--prior", "billing=0.9", "--flag-novel"],
        ),
        ({"max_error": 0.04}, ["--top", 2, "--max-error", 0.04]),
        ({"adapt_priors": True}, ["--top", 2, "--adapt-priors"]),
    ]:
        expected = run(
            "predict", models / "tickets.model", EXAMPLES / "tickets.csv", "--json", *flags
        ).records
        found = tickets.post("/predict", json={"rows": rows} | options).json()["predictions"]
        assert found == [pytest.approx(record) for record in expected]


def test_it_explains_and_describes(reviews, models):
    expected = load(models / "reviews.model").explain(ROWS["rows"], label="good")
    found = reviews.post("/explain", json=ROWS | {"label": "good", "top": 2}).json()["explanations"]
    for plain, explanation in zip(found, expected, strict=True):
        assert plain["log_odds"] == pytest.approx(explanation.log_odds)
        assert plain["contributions"] == pytest.approx(dict(list(explanation.contributions.items())[:2]))
    assert reviews.get("/model").json()["classes"] == {"bad": 40, "good": 40}
    assert reviews.get("/health").json()["status"] == "ok"


@pytest.mark.parametrize("name", ["reviews", "tickets"])
def test_the_openapi_document_is_valid_and_its_examples_work(name, request):
    from jsonschema import Draft202012Validator

    client = request.getfixturevalue(name)
    document = client.get("/openapi.json").json()
    validate(document)
    for path, methods in document["paths"].items():
        ((method, operation),) = methods.items()
        body = operation.get(
            "requestBody", {"content": {"application/json": {"example": None, "schema": {}}}}
        )
        content = body["content"]["application/json"]
        Draft202012Validator(content["schema"] | {"components": document["components"]}).validate(
            content["example"]
        )
        response = client.request(method, path, json=content["example"])
        assert response.status_code == 200
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        Draft202012Validator(schema).validate(response.json())


def test_a_bad_cell_gets_422_with_its_row_and_column(tickets):
    rows = [{"amount": 5}] * 30 + [{"amount": "plenty"}, {"amount": 6}]
    for path in ("/predict", "/explain"):
        response = tickets.post(path, json={"rows": rows})
        assert response.status_code == 422
        assert (response.json()["row"], response.json()["column"]) == (30, "amount")
        assert response.json()["error"].startswith("row 30, column 'amount': 'plenty'")


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"", 400, "not valid JSON"),
        (b'{"rows": ["a",]}', 400, "character 1"),
        (b'{"rows": ["caf\xe9"]}', 400, "not UTF-8"),
        (b"[" * 100_000, 400, "nested too deeply"),
        (b'{"rows": [' + b"1" * 5000 + b"]}", 400, "too many digits"),
        (b'["a"]', 422, "list of rows"),
        (b'{"rows": ["a", 3]}', 422, "row 1, column 'text': expected a string"),
        (b'{"rows": ["a"], "labels": ["good"]}', 422, "no option 'labels'"),
        (b'{"rows": [{"text": "a", "n": 1e999}], "keep_all": true}', 422, "infinite"),
        (json.dumps({"rows": [""] * 10_001}).encode(), 413, "limit of 10,000"),
        (json.dumps({"rows": ["a" * 200_000]}).encode(), 413, "limit of 200,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_says_why_and_the_next_is_answered(reviews, body, status, message):
    response = reviews.post("/predict", content=body)
    assert response.status_code == status
    assert message in response.json()["error"]
    assert reviews.post("/predict", json=ROWS).status_code == 200


def test_a_body_of_undeclared_length_is_limited_too(reviews):
    assert reviews.post("/predict", content=iter([b" " * 50_000] * 5)).status_code == 413
    assert (
        reviews.post("/predict", content=iter([b" " * 50_000, json.dumps(ROWS).encode()])).status_code == 200
    )


def test_no_route_learns(reviews):
    assert reviews.post("/learn", json=ROWS).status_code == 404
    assert reviews.put("/model", json=ROWS).status_code == 405
    assert "POST /predict" in reviews.get("/").json()["error"]


def test_on_loopback_it_answers_only_to_local_and_allowed_names(reviews):
    for host, status in [("localhost:80", 200), ("models.example.com", 200), ("other.example.com", 421)]:
        assert reviews.get("/model", headers={"host": host}).status_code == status
        assert reviews.post("/predict", json=ROWS, headers={"host": host}).status_code == status


@contextmanager
def half_sent(client):
    body = json.dumps(ROWS).encode()
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=60) as connection:
        head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall(head.encode() + body[:10])
        assert client.get("/health").status_code == 200  # by now the server has read that much
        yield connection, body[10:]


def test_a_stalled_client_delays_nobody_and_times_out(reviews):
    with half_sent(reviews) as (connection, _):
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")


def test_sigterm_finishes_open_requests(models, tmp_path):
    with (
        serving(models / "reviews.model", tmp_path) as (process, client, _),
        half_sent(client) as (connection, rest),
    ):

        def is_closed():
            try:
                client.get("/health")
            except httpx.TransportError:
                return True

        process.send_signal(signal.SIGTERM)
        eventually(is_closed)
        assert process.poll() is None
        connection.sendall(rest)
        answer = connection.makefile("rb").read()
        assert answer.startswith(b"HTTP/1.1 200") and b'"prediction":"bad"' in answer
        assert process.wait(60) == 0


def test_a_replaced_model_drops_no_request_and_a_damaged_one_is_passed_over(models, tmp_path):
    path = shutil.copy(models / "reviews.model", tmp_path / "live.model")
    stop = threading.Event()
    with serving(path, tmp_path) as (_, client, log), ThreadPoolExecutor(2) as pool:

        def answer():
            return (
                client.post("/predict", json={"rows": ["cold"]}).raise_for_status().json()["predictions"][0]
            )

        def keep_asking():
            return {answer()["prediction"] for _ in range(100_000) if not stop.is_set()}

        def reload_error():
            return client.get("/health").json()["reload_error"]

        asking = [pool.submit(keep_asking) for _ in range(2)]
        try:
            path.write_bytes((models / "other.model").read_bytes()[:-100])
            assert "live.model is" in eventually(reload_error)
            assert str(tmp_path) not in reload_error()
            assert answer()["prediction"] == "bad"
            path.unlink()
            eventually(lambda: "No such file" in reload_error())
            os.replace(shutil.copy(models / "other.model", tmp_path / "new"), path)
            eventually(lambda: answer()["prediction"] == "ice")
            assert reload_error() is None
            assert list(client.get("/model").json()["classes"]) == ["fire", "ice"]
        finally:
            stop.set()
        for each in asking:
            assert {"bad"} <= each.result() <= {"bad", "ice"}
        assert "still serving the old" in log.read_text()


def test_it_answers_before_the_compiler_has_finished_and_a_warmed_cache_is_whole(models, tmp_path):
    cache = tmp_path / "cache"
    environment = {"NUMBA_CACHE_DIR": str(cache)}
    with serving(models / "other.model", tmp_path, **environment) as server:
        assert server.client.post("/predict", json=ROWS).status_code == 200
        compiled_by_then = len(list(cache.rglob("*.nbc")))
    command = [*COMMAND, "serve", models / "other.model", "--warm-cache"]
    subprocess.run(command, env=os.environ | environment, check=True, timeout=300)
    warmed = set(cache.rglob("*.nbc"))
    assert compiled_by_then < len(warmed)
    # With this variable, whatever a request lacks is compiled before it is answered.
    with serving(models / "other.model", tmp_path, TALLYBAYES_UNCOMPILED_STEPS="0", **environment) as server:
        for rows in (["hot"], ["冷 cold", None, "x" * 5000] * 30):
            assert server.client.post("/predict", json={"rows": rows, "top": 1}).status_code == 200
            assert server.client.post("/explain", json={"rows": rows}).status_code == 200
    assert set(cache.rglob("*.nbc")) == warmed


def test_faults_at_the_start_get_one_line(reviews, models, monkeypatch):
    for arguments, message in [
        (["absent.model"], "absent.model"),
        ([models / "other.model", "--listen", "nowhere:x"], "--listen takes"),
        ([models / "other.model", "--listen", "0", "--threshold", "spam=0.5"], "no class 'spam'"),
        ([models / "other.model", "--listen", str(reviews.base_url.port)], "can't listen at"),
    ]:
        done = subprocess.run([*COMMAND, "serve", *arguments], capture_output=True, text=True, timeout=120)
        assert done.returncode == 1
        assert message in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "tallybayes[serve]" in refusal("serve", models / "other.model")
