format: 1
revisions: {codecs: 1, emulator: 1, mean_fusion: 1, measure: 1, synchroniser: 1, task.kjv_char: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 46
spec:
  task:
    name: kjv_char
    model: {_target_: synclab.lab.tasks.language.LSTMLanguageModel, vocabulary_size: 64, embedding: 32, hidden: 256,
      tied: false, clip: 1.0, optimizer: adam, lr: 0.01}
    data: {_target_: synclab.lab.tasks.texts.KingJamesBible, unit: character, vocabulary_size: 64, window: 8, batch_size: 8,
      train_tokens: 64000, val_tokens: 4096, test_tokens: 65536}
    dataset: king_james_bible
    metric: perplexity
    higher_is_better: false
    target: 6.5
    epochs: 3
    snapshot_samples: 320
    step_time: {fixed: 7 ms, per_sample: 8 ms}
  algorithm:
    name: mean_fusion
    strategy: {_target_: synclab.MeanFusionStrategy, fusion: mean, sample_rate: 0.25, codec: int8, dedicated_node: auto}
    timing_dependent: true
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 50 Mbit/s}
  seed: 2
  timing: emulated
result:
  id: 1c2737dabb8a4541a9dd3dea07d460d4
  status: ok
  valid: true
  curve:
    step: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190, 200, 210, 220,
      230, 240, 250, 260, 270, 280, 290, 300, 310, 320, 330, 340, 350, 360, 370, 380, 390, 400, 410]
    samples: [320, 640, 960, 1280, 1600, 1920, 2240, 2560, 2880, 3200, 3520, 3840, 4160, 4480, 4800, 5120, 5440,
      5760, 6080, 6400, 6720, 7040, 7360, 7680, 8000, 8320, 8640, 8960, 9280, 9600, 9920, 10240, 10560, 10880, 11200,
      11520, 11840, 12160, 12480, 12800, 13120]
    seconds: [0.754115, 1.5011, 2.24395, 2.9848, 3.73758, 4.49027, 5.25899, 6.0197, 6.69979, 7.4446, 8.18909, 8.94561,
      9.70933, 10.4623, 11.2218, 11.9892, 12.7364, 13.4879, 14.2426, 15.01, 15.6884, 16.4408, 17.2056, 17.9591,
      18.8387, 19.5386, 20.2871, 21.1214, 21.7939, 22.5555, 23.3146, 24.0723, 24.828, 25.588, 26.3413, 27.019, 27.7833,
      28.5373, 29.2917, 30.0517, 30.8116]
    bytes_sent: [3538669, 8584866, 14198499, 20799469, 25481180, 30191791, 34785168, 38066915, 42097268, 46274260,
      49890731, 55010991, 61286730, 66302574, 71877354, 76796520, 80738021, 83040693, 87738768, 93558387, 97154095,
      99780485, 103195227, 107338650, 111583620, 114376235, 119325474, 124183312, 129255719, 133968434, 136977713,
      139944068, 142591748, 147750499, 152745316, 157667979, 162549746, 165342614, 168505280, 171797263, 175405289]
    value: [20.2761, 15.3945, 12.4063, 11.4459, 10.5184, 9.91286, 9.57088, 9.15586, 8.90928, 8.74548, 8.51605, 8.34703,
      8.06042, 7.99483, 7.86062, 7.8047, 7.69121, 7.58231, 7.52632, 7.42835, 7.33718, 7.36217, 7.13473, 7.06815,
      7.03632, 7.01553, 6.95682, 6.92776, 6.83442, 6.85953, 6.81074, 6.69086, 6.68407, 6.56303, 6.54907, 6.55601,
      6.50926, 6.50737, 6.51629, 6.50256, 6.4143]
  target_step: 410
  workers:
    compute: [29.269, 29.423, 29.4903, 29.5789]
    transfer: [0.692506, 0.692506, 0.692506, 0.692506]
    waiting: [0.850164, 0.696085, 0.628817, 0.540275]
  checks: {lateness: 9.75003e-05, queueing: 0.0225082, port_bytes_over_payload: 1.02473}
evaluation: {value: 6.18044}
