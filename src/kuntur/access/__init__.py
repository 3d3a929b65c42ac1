"""The access point, which is the pool's front door, and the couriers that it supervises."""
