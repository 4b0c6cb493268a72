"""The side of a pool that lends a device."""
