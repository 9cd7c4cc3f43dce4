# The behaviours on which published runs depend. A record is outdated once one that it used has risen.
# To raise a revision, and store its curves anew: python -m tests.published.probes NAME
# A test compares the curves with the code. Changes that no curve shows, such as timing, are yours to raise.
format: 1
behaviours:
  emulator: {revision: 1, covers: 'the emulated links and devices, and their disturbances'}
  measure: {revision: 1, covers: 'how a run is timed, scored and found valid'}
  length_search: {revision: 1, covers: the search for the shortest training that reaches DDP's quality}
  partition: {revision: 1, covers: how a task's data is dealt into shards}
  synchroniser: {revision: 1, covers: 'what all of synclab''s strategies share, with the Lightning integration'}
  gradient_sync:
    revision: 1
    covers: gradients at every step
    curves:
      exact, losses: [0.1554, 0.12938, 0.10887, 0.097886]
      exact, bytes: 387568
  model_averaging:
    revision: 1
    covers: local SGD, DiLoCo and one-shot averaging
    curves:
      local SGD, losses: [0.15539, 0.12949, 0.10877, 0.097862]
      local SGD, bytes: 290304
      DiLoCo, losses: [0.15191, 0.1102, 0.059928, 0.037702]
      DiLoCo, bytes: 290304
      one shot, losses: [0.15642, 0.12964, 0.11038, 0.098555]
      one shot, bytes: 36288
  sparse_loco:
    revision: 1
    covers: SparseLoCo and its codec
    curves:
      rounds of 2, losses: [0.15731, 0.13161, 0.11114, 0.1002]
      rounds of 2, bytes: 20592
  partial_averaging:
    revision: 1
    covers: partial averaging, with its rhythm, coding, lead and boost
    curves:
      2 bits, losses: [0.15303, 0.11841, 0.091108, 0.080874]
      2 bits, bytes: 15146
      8 bits, losses: [0.15328, 0.12328, 0.093473, 0.080583]
      8 bits, bytes: 81130
  auto: {revision: 1, covers: what Auto measures and chooses}
  mean_fusion:
    revision: 1
    covers: both fusion rules and their server
    curves:
      at random, losses: [0.1569, 0.13492, 0.11907, 0.11236]
      at random, bytes: 205632
      in turn, losses: [0.1569, 0.13135, 0.1138, 0.11314]
      in turn, bytes: 254016
      deltas, losses: [0.1569, 0.13638, 0.10917, 0.098885]
      deltas, bytes: 205632
  backup_workers:
    revision: 1
    covers: backup workers and their server
    curves:
      one backup, losses: [0.15551, 0.11829, 0.10003, 0.097617]
      one backup, bytes: 763056
  pytorch_hooks: {revision: 1, covers: the baselines on PyTorch's PowerSGD and post-local SGD hooks}
  balance: {revision: 1, covers: batch sizes and steps by speed}
  routes:
    revision: 1
    covers: every route but the native one
    curves:
      ring, losses: [0.1554, 0.12938, 0.10887, 0.097886]
      ring, bytes: 387634
      ps, losses: [0.1554, 0.12938, 0.10887, 0.097886]
      ps, bytes: 387568
      sharded_ps, losses: [0.1554, 0.12938, 0.10887, 0.097886]
      sharded_ps, bytes: 387602
  codecs:
    revision: 1
    covers: the codecs that an algorithm is given by name
    curves:
      int8, losses: [0.15191, 0.1102, 0.059927, 0.037701]
      int8, bytes: 34528
  sites: {revision: 2, covers: training on unequal links and across sites}
  own_data: {revision: 1, covers: training on data that each node keeps}
  elastic: {revision: 1, covers: losing and admitting nodes}
  kernels: {revision: 1, covers: 'the push and pull kernels, and the graphed step'}
  other_optimizers:
    revision: 1
    covers: the optimisers that no task has by default
    curves:
      adafactor: [4.3893, 4.2737, 4.1681, 4.1025]
      adagrad: [4.3893, 3.765, 3.3972, 3.2174]
      lion: [4.3893, 3.7652, 3.3329, 3.0867]
      muon: [4.3893, 4.0184, 3.7165, 3.5453]
      nadam: [4.3893, 3.7417, 3.3614, 3.156]
      nesterov: [4.3893, 4.358, 4.3165, 4.2836]
      radam: [4.3893, 4.3719, 4.3557, 4.3456]
      rmsprop: [4.3893, 3.7558, 3.357, 2.8551]
      schedule_free: [4.3893, 3.7652, 3.4507, 3.1706]
      sgd: [4.3893, 4.3728, 4.3574, 4.3478]
  task.transformer:
    revision: 1
    covers: its model, optimiser and data
    curves:
      losses: [4.4509, 3.0329, 2.4066, 1.7073]
  task.lstm:
    revision: 1
    covers: its model, optimiser and data
    curves:
      losses: [4.1482, 3.2486, 1.6811, 0.88336]
  task.mlp:
    revision: 1
    covers: its model, optimiser and data
    curves:
      losses: [2.2273, 4.8834, 5.3393, 4.559]
  task.resnet_sgd:
    revision: 1
    covers: its model, optimiser and data
    curves:
      losses: [2.8538, 0.28437, 0.013265, 0.010117]
  task.shakespeare:
    revision: 1
    covers: its model, optimiser and data
    curves:
      losses: [4.2514, 3.1961, 2.9525, 2.6094]
  task.kinds_of_text:
    revision: 1
    covers: its model, optimiser and data
    curves:
      losses: [4.6597, 3.2289, 2.474, 1.8315]
  task.skewed_labels:
    revision: 1
    covers: its model, optimiser and data
    curves:
      losses: [2.317, 2.1482, 1.4513, 1.5487]
  task.lenet5:
    revision: 1
    covers: its model, optimiser and data
    curves:
      losses: [2.317, 2.2647, 2.1837, 2.0308]
  task.vgg:
    revision: 1
    covers: its model, optimiser and data
    curves:
      losses: [2.3161, 2.2531, 2.1641, 2.0191]
  task.resnet:
    revision: 1
    covers: its model, optimiser and data
    curves:
      losses: [1.9623, 0.35364, 0.11021, 0.048319]
  task.fully_connected:
    revision: 1
    covers: its model, optimiser and data
    curves:
      losses: [2.218, 1.5807, 1.1592, 0.85888]
  task.ptb_word:
    revision: 1
    covers: its model, optimiser and data
    curves:
      losses: [7.6151, 7.3611, 6.6764, 4.9467]
  task.kjv_char:
    revision: 1
    covers: its model, optimiser and data
    curves:
      losses: [4.1582, 3.7788, 2.9922, 2.3992]
  task.cnn:
    revision: 1
    covers: its model, optimiser and data
    curves:
      losses: [2.317, 2.2647, 2.1837, 2.0308]
