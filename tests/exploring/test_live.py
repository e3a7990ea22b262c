import json
import sys
from pathlib import Path

import pytest

from toolfarm.errors import ServerError
from toolfarm.replay.live import LiveServer
from toolfarm.replay.trace import result_text

SHOP = [sys.executable, str(Path(__file__).with_name("stdio_shop.py"))]


def city(server):
    return json.loads(result_text(server.call("get_customer", {"customer_id": "C100"})))["city"]


def appending(path):
    return [sys.executable, "-S", "-c", "import sys; open(sys.argv[1], 'a').write('x')", str(path)]


def test_a_server_says_what_it_is_over_all_pages_and_a_reset_restarts_it(tmp_path):
    with LiveServer(SHOP, appending(tmp_path / "resets")) as server:
        assert (server.name, server.instructions, len(server.tools)) == ("corner-shop", "Be kind.", 9)
        server.call("move_customer", {"customer_id": "C100", "city": "Oslo"})
        assert city(server) == "Oslo"
        server.reset()
        assert city(server) == "Leeds"
    assert (tmp_path / "resets").read_text() == "xx"


def test_a_server_that_is_kept_running_is_restarted_only_after_a_failure(tmp_path):
    with LiveServer(SHOP, appending(tmp_path / "resets"), keep_running=True) as server:
        server.call("move_customer", {"customer_id": "C100", "city": "Oslo"})
        server.reset()
        assert city(server) == "Oslo"
        with pytest.raises(ServerError, match=r"exited during a call to crash.*out of cheese"):
            server.call("crash", {})
        server.reset()
        assert city(server) == "Leeds"


def test_a_protocol_error_is_a_refusal_and_silence_is_a_failure():
    with LiveServer(SHOP, timeout=1) as server:
        refusal = server.call("throw", {})
        assert (refusal["isError"], result_text(refusal)) == (True, "not today")
        with pytest.raises(ServerError, match="did not answer hang within 1 s"):
            server.call("hang", {})


@pytest.mark.parametrize(
    ("command", "reset", "message"),
    [
        (["no-such-program"], None, "No such file"),
        ([sys.executable, "-S", "-c", "raise SystemExit('no licence key')"], None, "last words: no licence key"),
        (SHOP, ["no-such-program"], "without a shell"),
        (SHOP, [sys.executable, "-S", "-c", "raise SystemExit('locked')"], "status 1. Its last words: locked"),
    ],
)
def test_a_command_that_fails_is_reported_with_its_own_words(command, reset, message):
    with pytest.raises(ServerError, match=message), LiveServer(command, reset):
        pass
