import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest

from toolfarm.errors import SuiteError
from toolfarm.evaluation.exports.harbor import export_harbor

HARBOR = Path(os.environ.get("HARBOR_PYTHON") or Path(__file__).parents[2] / ".peers/harbor/bin/python")
LOAD = """
import json, sys
from harbor.models.task.task import Task
tasks = [Task(folder) for folder in sys.argv[1:] if Task.is_valid_dir(folder)]
print(json.dumps([[task.config.environment.mcp_servers[0].transport, len(task.config.steps or ())] for task in tasks]))
"""


def test_the_exported_scripts_solve_and_grade_a_task_and_a_grade_is_final(farm, tasks, tmp_path):
    awkward = tasks[1].model_copy(update={"id": '../"two"', "answer": "It held 4.\nPYTHON\n'$(false)'"})
    (folder,) = export_harbor(farm, [awkward], tmp_path / "out")
    assert folder.parent == tmp_path / "out"
    assert tomllib.loads((folder / "task.toml").read_text())["metadata"]["task"] == awkward.id
    held = folder / "environment/farm"
    sidecar = [sys.executable, "-m", "toolfarm.evaluation.exports.sidecar", held / "farm", held / "task.jsonl"]
    with subprocess.Popen([*sidecar, "127.0.0.1", "0"], stdout=subprocess.PIPE) as process:
        try:
            url, answer, reward = f"http://127.0.0.1:{int(process.stdout.readline())}", tmp_path / "a", tmp_path / "r"
            places = os.environ | {"FARM_URL": url, "ANSWER_FILE": str(answer), "REWARD_FILE": str(reward)}

            def run(script):
                subprocess.run([folder / "steps" / script], env=places, check=True)

            for turn in ("turn-1", "turn-2"):
                run(f"{turn}/solution/solve.sh")
                run(f"{turn}/tests/test.sh")
                assert json.loads(reward.read_text()) == {"reward": 1, "partial_reward": 1}
            assert answer.read_text() == awkward.answer
            with httpx.Client(base_url=url, trust_env=False) as http:
                assert http.post("/finish", json={"turn": 1, "answer": "5"}).json()["reward"] == 1
                assert http.get("/tasks").status_code == 401
        finally:
            process.kill()


def test_an_export_holds_no_recordings_and_overwrites_nothing(farm, tasks, tmp_path):
    export_harbor(farm, tasks, tmp_path)
    assert not list(tmp_path.rglob("traces*"))
    assert "It is O504." in (tmp_path / "vague/instruction.md").read_text()
    with pytest.raises(SuiteError, match="already exists"):
        export_harbor(farm, tasks, tmp_path)


@pytest.mark.peers
def test_harbors_own_loader_accepts_the_folders(farm, tasks, tmp_path):
    loaded = subprocess.check_output([HARBOR, "-c", LOAD, *export_harbor(farm, tasks, tmp_path)])
    assert json.loads(loaded) == [["streamable-http", 0], ["streamable-http", 2], ["streamable-http", 0]]
