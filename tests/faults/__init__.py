"""Runs real clients on several brokers under seeded faults, and checks what they held."""
