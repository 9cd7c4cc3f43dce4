"""What every engine builds on."""
