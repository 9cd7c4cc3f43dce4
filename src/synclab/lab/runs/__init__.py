"""One run: training, timing, evaluation, its folder and its MLflow record."""
