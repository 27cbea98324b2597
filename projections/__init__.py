"""What the log means. Pure: no disk, network, clock, randomness or logging."""
