"""Search on the idle GPUs of many machines."""
