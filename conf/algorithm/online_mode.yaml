# The CUDA-cluster paper's online mode: an update after each pattern, and an average now and then.
strategy:
  _target_: synclab.ModelAveragingStrategy
  every: 32
data: {batch_size: 1}
model: {lr: 0.001}
python: "Trainer(strategy=synclab.ModelAveragingStrategy(every=${.strategy.every}))  # with batch_size=1"
