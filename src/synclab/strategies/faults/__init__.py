"""What every engine does about signals, lost ranks and checkpoints cut short."""
