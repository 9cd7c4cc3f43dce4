"""The laboratory, which compares the strategies. Its commands and files are public; its Python is not."""
