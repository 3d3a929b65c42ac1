"""What a runner and a courier say to each other."""
