"""The report's main path in Firefox. Playwright cannot drive Debian's build, so this speaks Marionette."""

import base64
import json
import shutil
import socket
import subprocess
import time
from itertools import takewhile

import openpyxl
import pytest
from report_cases import MARKUP, get_special_character_study

import rnacov as rc

TIMEOUT_SECONDS = 180
USE_PAGE = """
const find = (selector) => document.querySelector(selector);
const errors = [];
addEventListener("error", (event) => errors.push(event.message));
find("#findings td a").click();
document.querySelectorAll("#results tbody tr")[2].click();
const gene = find(".gene h3").textContent;
find("[name=max_p]").value = "0.5";
find("[name=max_p]").dispatchEvent(new Event("input", { bubbles: true }));
find("#results .xlsx").click();
return { errors, gene, pointCount: document.querySelectorAll(".effects .point").length };
"""


def wait_until(get_value):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := get_value()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def read_message(stream):
    length = b"".join(takewhile(bytes.isdigit, iter(lambda: stream.read(1), b"")))
    return json.loads(stream.read(int(length)))


@pytest.fixture
def send_command(tmp_path):
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    if executable is None:
        pytest.skip("Firefox is not installed")
    profile = tmp_path / "profile"
    profile.mkdir()
    preferences = {
        "marionette.port": 0,
        "network.dns.disabled": True,
        "browser.download.folderList": 2,
        "browser.download.dir": str(tmp_path),
    }
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in preferences.items()]
    (profile / "user.js").write_text("\n".join(lines))
    process = subprocess.Popen(
        [executable, "--headless", "--marionette", "--no-remote", "--profile", profile]
    )
    try:
        port_file = profile / "MarionetteActivePort"
        port = int(wait_until(lambda: port_file.exists() and port_file.read_text()))
        with socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS) as connection:
            stream = connection.makefile("rb")
            read_message(stream)

            def send(name, **parameters):
                body = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
                connection.sendall(b"%d:%b" % (len(body), body))
                *_, error, result = read_message(stream)
                assert error is None
                return result.get("value")

            send("NewSession")
            yield send
    finally:
        process.terminate()
        process.wait()


def test_linked_views_filter_download_and_printing(send_command, tmp_path):
    adata = get_special_character_study()
    results = rc.get.results(adata, group=MARKUP)
    rc.report(adata, tmp_path / "report.html")
    send_command("Navigate", url=(tmp_path / "report.html").as_uri())
    wait_until(lambda: send_command("ExecuteScript", script="return 'ready' in document.body.dataset"))
    outcome = send_command("ExecuteScript", script=USE_PAGE)
    gene = results["variable"][2]
    group_count = (rc.get.results(adata)["variable"] == gene).sum()
    assert outcome == {"errors": [], "gene": gene, "pointCount": group_count}
    file = tmp_path / "results.xlsx"
    wait_until(lambda: file.exists() and file.stat().st_size)
    _, *rows = openpyxl.load_workbook(file).active.values
    assert [row[0] for row in rows] == list(results.query("adj_p_value < 0.5")["variable"])
    assert base64.b64decode(send_command("Print")).startswith(b"%PDF")
