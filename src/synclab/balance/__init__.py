"""Who does how much: batch sizes or step counts by speed, out of one ledger of samples."""
