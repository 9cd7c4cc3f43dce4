"""From run folders to the summary, the ranking and the page."""
