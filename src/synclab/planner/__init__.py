"""Predicts what each algorithm costs on a cluster, and chooses one. ``Auto`` and ``synclab plan`` use it.

``probe`` measures a running job, and describes it as a ``Setting``. From that, ``prediction`` gives a step's
time, ``steps`` guesses how many steps are needed, and ``memory`` says what fits. ``choice`` picks the best,
``explanation`` words it for the user, and ``watch`` says when to choose again.

A *method* is an algorithm with its arguments, as its ``Spec`` describes it.
"""
