"""The access point, which takes users' requests on a host, and the couriers that it supervises."""
