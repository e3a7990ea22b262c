"""PyPI's `redis-mcp-server` 0.5.1, Redis's own MCP server (MIT), in front of a real `redis-server` 8.8.0 on a Unix
socket.

It ran in process behind the MCP SDK's client. Sets are left out, since their order is arbitrary. World: 6 strings, 6
hashes, 3 lists and 2 sorted sets.
"""

import logging
import subprocess
from time import sleep

from harness import McpServer, errand, record

USERS = ["ana", "ben", "cho", "dev", "eli", "fay", "gus", "hal", "ivy"]
FIELDS = {
    "city": ["Oslo", "Lima", "Pune", "Cork"],
    "plan": ["free", "team", "pro"],
    "language": ["en", "es", "de"],
    "theme": ["dark", "light"],
}
FLAGS = [f"config:{name}" for name in ("banner", "checkout", "search", "signup", "export", "billing", "chat", "beta")]
STATES = ["on", "off", "staff only", "paused", "read only"]
QUEUES = ["queue:emails", "queue:reports", "queue:imports", "queue:retries"]
BOARDS = ["scores:weekly", "scores:monthly"]


class KeyValue(McpServer):
    writes = "set|delete|hset|hdel|[lr]push|[lr]pop|lrem|zadd|zrem"

    def start(self, scratch, stack):
        import redis
        from src.common.connection import RedisConnectionManager
        from src.common.server import mcp

        socket = scratch / "redis.sock"
        command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", scratch]
        server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        stack.callback(server.terminate)
        while not socket.exists() and server.poll() is None:
            sleep(0.05)
        RedisConnectionManager._instance = redis.Redis(unix_socket_path=str(socket), decode_responses=True)
        self.redis = redis.Redis(unix_socket_path=str(socket))
        logging.disable(logging.ERROR)
        self.connect(mcp._mcp_server, stack)

    def seed(self, e):
        for flag in FLAGS[:6]:
            e("set", key=flag, value=e.choice(STATES))
        for user in USERS[:6]:
            for field in list(FIELDS)[:3]:
                e("hset", name=f"user:{user}", key=field, value=e.choice(FIELDS[field]))
        for queue in QUEUES[:3] * 3:
            e("rpush", name=queue, value=self.job(e))
        for board in BOARDS:
            for user in e.sample(USERS, 5):
                e("zadd", key=board, score=e.randint(10, 999), member=user)

    def save(self):
        self.initial = {key: self.redis.dump(key) for key in self.redis.scan_iter()}

    def reset(self):
        self.redis.flushall()
        for key, value in self.initial.items():
            self.redis.restore(key, 0, value)

    def refused(self, value):
        return isinstance(value, str) and any(sign in value for sign in ("not found", "does not exist", "Error"))

    def job(self, e):
        return f"job-{e.randint(100, 999)}"

    @errand(2)
    def switch(self, e):
        key = e.choice(FLAGS)
        if e.chance(0.6):
            e("get", key=key)
        e("delete", key=key) if e.chance(0.2) else e("set", key=key, value=e.choice(STATES))
        e("get", key=key)

    @errand(3)
    def profile(self, e):
        name, field = f"user:{e.choice(USERS[:7])}", e.choice(list(FIELDS))
        if e.chance(0.7):
            e.slip(0.05, "hgetall", {"name": name}, {"name": e.choice(FLAGS[:6])})
        if e.chance(0.08):
            e("delete", key=name)
        elif e.chance(0.2):
            e("hdel", name=name, key=field)
        else:
            e("hset", name=name, key=field, value=e.choice(FIELDS[field]))
        e("hgetall", name=name) if e.chance(0.6) else e("hget", name=name, key=field)

    @errand(3)
    def queue(self, e):
        name = e.choices(QUEUES, [3, 3, 3, 1])[0]
        jobs = e("lrange", name=name, start=0, stop=-1) if e.chance(0.6) else None
        if jobs and e.chance(0.3):
            e.slip(0.2, "lrem", {"name": name, "count": 1, "element": e.choice(jobs)}, {"element": self.job(e)})
        elif e.chance(0.55):
            e(e.choice(["rpush", "rpush", "lpush"]), name=name, value=self.job(e))
        elif (job := e("lpop", name=name)) and e.chance(0.4):
            e("rpush", name=QUEUES[3], value=job)
        e("llen", name=name) if e.chance(0.35) else e("lrange", name=name, start=0, stop=e.choice([-1, -1, 1]))

    @errand(2)
    def rank(self, e):
        board = {"key": e.choice(BOARDS)}
        if e.chance(0.4):
            e("zrange", **board, start=0, end=-1, with_scores=True)
        if e.chance(0.3):
            e("zrem", **board, member=e.choice(USERS))
        else:
            e("zadd", **board, score=e.randint(10, 999), member=e.choice(USERS))
        e("zrange", **board, start=0, end=e.choice([-1, -1, 2]), **e.maybe(0.6, with_scores=True))


if __name__ == "__main__":
    record(KeyValue())
