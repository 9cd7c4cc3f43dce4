"""The live view of a running job: a printed line now and then, metrics, and ``synclab status``.

Each rank's ``meter`` measures it, and its ``reporter`` sends that to the leader. There ``summary`` makes a
``Status`` of all reports, which ``wording`` puts into words and ``files`` leaves for ``synclab status``.
"""
