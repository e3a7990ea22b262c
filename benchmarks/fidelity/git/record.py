"""PyPI's `mcp-server-git` 2026.10.19, the reference MCP server for Git (MIT), with Git 2.39.

It ran in process behind the MCP SDK's client. World: a repository with 6 commits and 3 branches, 4 changed files and
3 untracked ones.
"""

import logging
import os
import shutil
import subprocess
from pathlib import Path

from harness import McpServer, errand, record

TRACKED = ["README.md", "app.py", "config.toml", "models.py", "routes.py", "setup.cfg"]
CHANGED, UNTRACKED = TRACKED[:4], ["NOTES.md", "cache.py", "worker.py"]
BRANCHES = ["main", "develop", "release"]
TOPICS = ["login", "cache", "export", "search", "billing", "docs", "retry", "logging"]
REPO = {"repo_path": "shop"}


class Git(McpServer):
    writes = "git_(add|commit|reset|create_branch|checkout)"
    made_up = McpServer.made_up + "|[0-9a-f]{40}"

    def start(self, scratch, stack):
        from mcp_server_git.server import create_server

        stack.callback(os.chdir, Path.cwd())
        os.chdir(scratch)
        Path(".gitconfig").write_text("[user]\nname = Dana Smith\nemail = dana@example.com\n")
        subprocess.run(["git", "init", "--quiet", "--template=", "--initial-branch=main", "shop"], check=True)
        self.connect(create_server(None), stack)
        logging.disable(logging.ERROR)

    def seed(self, e):
        for name in TRACKED:
            Path("shop", name).write_text(f"# {name}\n")
            e("git_add", **REPO, files=[name])
            e("git_commit", **REPO, message=f"Add {name}")
        for branch in BRANCHES[1:]:
            e("git_create_branch", **REPO, branch_name=branch)
        for name in CHANGED + UNTRACKED:
            Path("shop", name).write_text(f"# {name}\n# About {e.choice(TOPICS)}\n")

    def save(self):
        shutil.copytree("shop", "initial")

    def reset(self):
        shutil.rmtree("shop")
        shutil.copytree("initial", "shop")

    def refused(self, value):
        return str(value).startswith("No changes were staged")

    @errand(4)
    def commit(self, e):
        status = e("git_status", **REPO)
        if not (files := [name for name in CHANGED + UNTRACKED if name in status]):
            return
        message = {"message": f"{e.choice(['Fix', 'Add', 'Tidy', 'Rework'])} {e.choice(TOPICS)}"}
        if e.chance(0.15):
            e("git_commit", **REPO, **message)
        chosen = {"files": e.sample(files, min(len(files), e.randint(1, 2)))}
        e.slip(0.2, "git_add", REPO | chosen, {"files": [f"{e.choice(TOPICS)}.txt"]})
        if e.chance(0.3):
            e(e.choice(["git_status", "git_diff_staged"]), **REPO)
        if e.chance(0.2):
            e("git_reset", **REPO)
            e("git_status", **REPO)
        else:
            e("git_commit", **REPO, **message)
            e("git_log", **REPO, max_count=e.randint(1, 4))

    @errand(3)
    def branch(self, e):
        name = e.choice(BRANCHES)
        if e.chance(0.4):
            e("git_branch", **REPO, branch_type="local")
        if e.chance(0.65):
            new = {"branch_name": f"{e.choice(['feature', 'fix'])}/{e.choice(TOPICS)}"}
            e.slip(
                0.25,
                "git_create_branch",
                REPO | new | e.maybe(0.3, base_branch=e.choice(BRANCHES)),
                {"branch_name": name},
            )
            name = new["branch_name"]
        if e.chance(0.7):
            e.slip(0.25, "git_checkout", REPO | {"branch_name": name}, {"branch_name": e.choice(TOPICS)})
        e("git_branch", **REPO, branch_type="local") if e.chance(0.65) else e(
            "git_log", **REPO, max_count=e.randint(1, 3)
        )


if __name__ == "__main__":
    record(Git())
