"""Failure detection: heartbeats, deciding which rank is at fault, and stopping a job cleanly.

``heartbeat`` and ``progress`` serve both replica groups. ``monitor`` is the fixed group's heartbeat thread,
which uses ``star``, ``judge``, ``gates`` and ``halt``. ``restarts`` lets a job start again under torchrun.
"""
