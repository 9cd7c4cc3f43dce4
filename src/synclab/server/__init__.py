"""The parameter server of mean fusion and of backup workers, here called the *interaction node*.

It runs in threads of rank 0's process (``node``), and answers requests (``messages``) that each worker sends
over its own connections (``link``). Each kind of request has a service: ``fusion``, ``gradients``, ``claims``
or ``gathers``. All of them go on without a lost worker (``members``).
"""
