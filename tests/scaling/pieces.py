"""Work for the tests to spread. Other processes import it by name."""

import os
import signal
import time

from toolfarm.distributed.pools import spread
from toolfarm.errors import FarmError


def scaled(factor, number):
    return factor * number, os.getpid()


def failing(bad, number):
    if number == bad:
        raise FarmError(f"Number {number} is bad.", "Try another.")
    return number


def dying(_, number):
    os.kill(os.getpid(), signal.SIGKILL)


def nested(factor, number):
    return {pid for _, pid in spread(scaled, factor, range(3))} == {os.getpid()}


def wait_for(path):
    deadline = time.monotonic() + 300
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def order(farm, number):
    return farm.episode().call("get_order", {"order_id": f"O{500 + number}"}).result


def order_unless_doomed(shared, number):
    """On any node but the survivor it leaves a sign and never ends. The survivor waits for that sign."""
    import ray

    farm, survivor, sign = shared
    if ray.get_runtime_context().get_node_id() != survivor:
        sign.touch()
        signal.pause()
    wait_for(sign)
    return order(farm, number), farm.path
