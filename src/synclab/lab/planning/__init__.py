"""``synclab plan``: describes a task and a cluster file to the library's planner, and shows its answer."""
