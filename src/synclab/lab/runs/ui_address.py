"""Prints the address at which ``mlflow ui`` shows the latest study's runs. ``make ui`` calls it.

In a browser that has not been there, MLflow's own address leads to its pages for tracing, which are empty.
"""

import os

from synclab.lab.runs.listing import STORE, has_store

_FOR_TRAINING = "?workflowType=machine_learning"


def address_of_runs(server: str) -> str:
    """The address of the page, on this MLflow server, that lists the experiment of the latest run."""
    from mlflow import MlflowClient

    latest = []
    if has_store():
        client = MlflowClient(os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{STORE.resolve()}")
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        latest = client.search_runs(experiments, order_by=["attributes.start_time DESC"], max_results=1)
    page = f"experiments/{latest[0].info.experiment_id}/runs" if latest else "experiments"
    return f"{server}/#/{page}{_FOR_TRAINING}"


if __name__ == "__main__":
    print(f"In a few seconds, the runs are at {address_of_runs('http://127.0.0.1:5000')}")
