"""``synclab bench``: routes and codecs beside the backend's own all-reduce and the link bound."""
