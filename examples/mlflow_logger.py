"""A logger:  her train env=point logger=mlflow_logger:MLflow

It needs `pip install mlflow`, and by default writes to a database in the working folder.
"""

import math
import tempfile
from pathlib import Path
from typing import Any

from mlflow import MlflowClient

from her import ext


class MLflow(ext.Logger):
    class Settings(ext.Settings):
        uri: str = "sqlite:///mlflow.db"

    def __init__(self, settings: Settings, context: ext.LoggerContext) -> None:
        super().__init__(settings, context)
        self.client, self.run_id = MlflowClient(settings.uri), ""

    def row(self, step: int, figures: dict[str, float]) -> None:
        if not self.run_id:
            self.run_id = self.client.create_run(
                "0", run_name=self.context.run_dir.name
            ).info.run_id
            self.client.log_dict(self.run_id, self.context.run_settings, "settings.json")
        for name, value in figures.items():
            if math.isfinite(value):
                self.client.log_metric(self.run_id, name, value, step=step)

    def image(self, step: int, name: str, encoded: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{step}.{'gif' if encoded.startswith(b'GIF') else 'png'}")
            path.write_bytes(encoded)
            self.client.log_artifact(self.run_id, str(path), name)

    def close(self) -> None:
        if self.run_id:
            self.client.set_terminated(self.run_id)

    def state(self) -> dict[str, Any]:
        """So that a resumed run goes on in the same MLflow run."""
        return {"run_id": self.run_id}

    def load(self, state: dict[str, Any]) -> None:
        self.run_id = state["run_id"]
