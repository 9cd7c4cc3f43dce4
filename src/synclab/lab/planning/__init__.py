"""``synclab plan``: puts tasks, cluster files and finished runs before the planner."""
