"""The adapters between training frameworks and the synchroniser. No code below them knows a framework."""
