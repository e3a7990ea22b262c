"""PyPI's `mlflow-skinny` 3.18.2, MLflow's experiment tracker and model registry, by Databricks and contributors
(Apache-2.0).

Each tool is one call to its SQLite stores, and gives the JSON that its REST API makes of the answer. An error sets
`isError`. Telemetry is off. World: 4 experiments, 12 runs, 3 registered models and 5 versions.
"""

import json
import logging
import os
import sqlite3
import time
from typing import Literal

from harness import Adapter, Refusal, errand, record, tool

EXPERIMENTS = ["churn", "fraud", "ranking", "forecast"]
MODELS = ["churn-model", "fraud-model", "ranker"]
NEW_NAMES = ["pricing", "routing", "spam", "vision", "speech", "uplift", "anomaly"]
RUNS = ["baseline", "wide", "deep", "tuned", "small", "ablation", "retry"]
PARAMS = {"lr": ["0.1", "0.01", "0.001"], "depth": ["4", "6", "8"], "optimizer": ["adam", "sgd"]}
OWNERS = ["maya", "tom", "li", "omar"]


def message(entity):
    from mlflow.utils.proto_json_utils import message_to_json

    return json.loads(message_to_json(entity.to_proto()))


class Experiments(Adapter):
    writes = "create_|log_|set_|update_|delete_|transition_"
    made_up = r"[0-9a-f]{32}|1\d{12}"

    def start(self, scratch, stack):
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        logging.disable(logging.WARNING)
        from mlflow import entities
        from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as Registry
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as Tracking

        self.entities, self.live, self.initial = (
            entities,
            sqlite3.connect(scratch / "live.db"),
            sqlite3.connect(":memory:"),
        )
        self.runs = Tracking(f"sqlite:///{scratch}/live.db", "mlflow-artifacts:/")
        self.models = Registry(f"sqlite:///{scratch}/live.db")

    def seed(self, e):
        runs = []
        for name in EXPERIMENTS:
            experiment = e("create_experiment", name=name)["experiment_id"]
            runs += [self.train(e, experiment, run) for run in e.sample(RUNS, 3)]
        for run in runs[::2] + runs[1::4]:
            e("update_run", run_id=run, status="FINISHED")
        for name in MODELS:
            e("create_registered_model", name=name)
        for name, run in zip(MODELS + MODELS[:2], runs[::2]):
            e("create_model_version", name=name, run_id=run, source=f"s3://models/{name}")
        e("transition_model_version_stage", name=MODELS[0], version="1", stage="Production")

    def save(self):
        self.live.backup(self.initial)

    def reset(self):
        self.initial.backup(self.live)

    def request(self, method, *arguments, **options):
        from mlflow.exceptions import MlflowException

        try:
            return method(*arguments, **options)
        except MlflowException as error:
            raise Refusal(error.serialize_as_json()) from error

    @tool
    def search_experiments(self):
        """List the active experiments."""
        return {"experiments": [message(found) for found in self.request(self.runs.search_experiments)]}

    @tool
    def create_experiment(self, name: str):
        """Create an experiment."""
        return {"experiment_id": self.request(self.runs.create_experiment, name)}

    @tool
    def search_runs(self, experiment_id: str, filter: str = ""):
        """List an experiment's active runs. `filter` is like: metrics.loss < 0.3."""
        return {"runs": [message(run) for run in self.request(self.runs.search_runs, [experiment_id], filter, 1)]}

    @tool
    def get_run(self, run_id: str):
        """Get a run with its parameters, tags and latest metrics."""
        return {"run": message(self.request(self.runs.get_run, run_id))}

    @tool
    def create_run(self, experiment_id: str, run_name: str, user_id: str):
        """Start a run in an experiment."""
        run = self.request(self.runs.create_run, experiment_id, user_id, int(time.time() * 1000), [], run_name)
        return {"run": message(run)}

    @tool
    def log_param(self, run_id: str, key: str, value: str):
        """Log a parameter of a run."""
        return self.request(self.runs.log_param, run_id, self.entities.Param(key, value)) or {}

    @tool
    def log_metric(self, run_id: str, key: str, value: float, step: int = 0):
        """Log a value of a metric."""
        return (
            self.request(self.runs.log_metric, run_id, self.entities.Metric(key, value, int(time.time() * 1000), step))
            or {}
        )

    @tool
    def set_tag(self, run_id: str, key: str, value: str):
        """Set a tag on a run."""
        return self.request(self.runs.set_tag, run_id, self.entities.RunTag(key, value)) or {}

    @tool
    def update_run(self, run_id: str, status: Literal["FINISHED", "FAILED", "KILLED"]):
        """End a run."""
        status = self.entities.RunStatus.from_string(status)
        return {
            "run_info": message(self.request(self.runs.update_run_info, run_id, status, int(time.time() * 1000), None))
        }

    @tool
    def delete_run(self, run_id: str):
        """Mark a run as deleted."""
        return self.request(self.runs.delete_run, run_id) or {}

    @tool
    def create_registered_model(self, name: str, description: str | None = None):
        """Register a model's name."""
        return {
            "registered_model": message(
                self.request(self.models.create_registered_model, name, description=description)
            )
        }

    @tool
    def create_model_version(self, name: str, source: str, run_id: str):
        """Add a version to a registered model."""
        return {"model_version": message(self.request(self.models.create_model_version, name, source, run_id))}

    @tool
    def search_model_versions(self, name: str):
        """List the versions of a registered model."""
        return {
            "model_versions": [
                message(found) for found in self.request(self.models.search_model_versions, f"name='{name}'")
            ]
        }

    @tool
    def transition_model_version_stage(
        self, name: str, version: str, stage: Literal["Staging", "Production", "Archived"]
    ):
        """Move a model's version to a stage."""
        moved = self.request(self.models.transition_model_version_stage, name, version, stage, False)
        return {"model_version": message(moved)}

    def train(self, e, experiment, name):
        run = e("create_run", experiment_id=experiment, run_name=name, user_id=e.choice(OWNERS))["run"]["info"][
            "run_id"
        ]
        key = e.choice(list(PARAMS))
        e("log_param", run_id=run, key=key, value=e.choice(PARAMS[key]))
        e("log_metric", run_id=run, key="loss", value=e.randint(5, 90) / 100)
        return run

    def unknown(self, e):
        return {"run_id": e.word("0123456789abcdef", 32)}

    def find_experiment(self, e):
        found = [x for x in e("search_experiments")["experiments"] if x["name"] != "Default"]
        return e.choice(found)["experiment_id"]

    def find_run(self, e):
        while True:
            query = e.maybe(0.2, filter=f"metrics.loss < 0.{e.randint(3, 8)}")
            if runs := e("search_runs", experiment_id=self.find_experiment(e), **query)["runs"]:
                return e.choice(runs)

    @errand(2)
    def new_run(self, e):
        created = e.chance(0.35) and e.slip(
            0.4, "create_experiment", {"name": e.choice(NEW_NAMES)}, {"name": e.choice(EXPERIMENTS)}
        )
        experiment = created["experiment_id"] if created else self.find_experiment(e)
        if e.chance(0.2):
            e("create_run", experiment_id=str(e.randint(20, 60)), run_name=e.choice(RUNS), user_id=e.choice(OWNERS))
        run = self.train(e, experiment, e.choice(RUNS))
        e("get_run", run_id=run) if e.chance(0.6) else e("search_runs", experiment_id=experiment)

    @errand(4)
    def annotate(self, e):
        run = self.find_run(e)["info"]
        key, param = {"run_id": run["run_id"]}, e.choice(list(PARAMS))
        changes = {
            "log_param": {"key": param, "value": e.choice(PARAMS[param])},
            "log_metric": {
                "key": e.choice(["loss", "accuracy"]),
                "value": e.randint(5, 99) / 100,
                "step": e.randint(1, 20),
            },
            "set_tag": {"key": e.choice(["reviewer", "owner"]), "value": e.choice(OWNERS)},
            "update_run": {"status": e.choice(["FINISHED", "FINISHED", "FAILED", "KILLED"])},
            "delete_run": {},
        }
        for name in e.choices(list(changes), [3, 3, 3, 3, 1.5], k=e.randint(1, 2)):
            e.slip(0.18, name, key | changes[name], self.unknown(e))
        e.slip(0.12, "get_run", key, self.unknown(e)) if e.chance(0.7) else e(
            "search_runs", experiment_id=run["experiment_id"]
        )

    @errand(2)
    def release(self, e):
        name, unknown = e.choice(MODELS), {"name": f"{e.choice(NEW_NAMES)}-v0"}
        if e.chance(0.6):
            run = self.find_run(e)["info"]["run_id"]
            if e.chance(0.4):
                new = {"name": f"{e.choice(NEW_NAMES)}-model", **e.maybe(0.5, description="Trained nightly")}
                e.slip(0.4, "create_registered_model", new, {"name": name})
                name = new["name"]
            added = e.slip(
                0.2, "create_model_version", {"name": name, "source": f"s3://models/{name}", "run_id": run}, unknown
            )
            version = added["model_version"]["version"]
        else:
            version = e.choice(e("search_model_versions", name=name)["model_versions"])["version"]
        if e.chance(0.7):
            move = {"name": name, "version": version, "stage": e.choice(["Staging", "Production", "Archived"])}
            e.slip(0.25, "transition_model_version_stage", move, {"version": str(e.randint(6, 12))})
        e("search_model_versions", name=name)


if __name__ == "__main__":
    record(Experiments())
