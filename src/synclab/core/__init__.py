"""The synchroniser, replica groups, the agreed model and saved state. No training framework is known here."""
